"""The commands that cover every accelerator."""

COMMANDS: list = []
