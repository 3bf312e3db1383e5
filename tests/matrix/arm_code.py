"""The inner loops of aarch64 code in Numba's cache, and llvm-mca's model of them on a Cortex-A53."""

import re
import subprocess
from dataclasses import dataclass

_INSTRUCTION = re.compile(r"^\s*([0-9a-f]+):\s+(\S.*?)\s*(?://.*)?$", re.M)
_BRANCH = re.compile(r"(b|b\.\w+|[ct]bn?z)\s.*0x([0-9a-f]+)")
_NEON = re.compile(r"\bv\d+\.|\bq\d+\b")


@dataclass(frozen=True)
class Loop:
    function: str
    instructions: tuple

    @property
    def neon(self):
        return sum(bool(_NEON.search(each)) for each in self.instructions)

    def share(self, mnemonic):
        """Of its instructions, those that are this one on vectors."""
        return sum(bool(re.match(rf"{mnemonic}\s+v", each)) for each in self.instructions) / len(
            self.instructions
        )

    def estimated_cycles(self):
        """For one turn, with every load hitting the cache."""
        body = "\n".join(each for each in self.instructions if not re.search(r"<.*>", each))
        command = ["llvm-mca", "-mtriple=aarch64", "-mcpu=cortex-a53", "-iterations=100"]
        report = subprocess.run(command, input=body, capture_output=True, text=True, check=True).stdout
        return int(re.search(r"Total Cycles:\s+(\d+)", report)[1]) / 100


def inner_loops(entry):
    """Of one cache entry, which wraps an ELF object."""
    content = entry.read_bytes()
    command = ["llvm-objdump", "--disassemble", "--no-show-raw-insn", "-"]
    listing = subprocess.run(
        command, input=content[content.index(b"\x7fELF") :], capture_output=True, check=True
    )
    assert b"aarch64" in listing.stdout
    code = {int(address, 16): text for address, text in _INSTRUCTION.findall(listing.stdout.decode())}
    targets = {end: int(match[2], 16) for end, text in code.items() if (match := _BRANCH.match(text))}
    spans = [(start, end) for end, start in targets.items() if start < end]
    return [
        Loop(entry.name.partition("-")[0], tuple(code[at] for at in range(start, end + 4, 4) if at in code))
        for start, end in spans
        if not any(start <= first and last < end for first, last in spans)
    ]
