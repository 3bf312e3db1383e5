"""The notebooks that `pynq get-notebooks pynq-cpsos` delivers."""
