"""Writes each kernel's spec.h: `python -m pynq_cpsos.toolchain.generate [ACCELERATOR...]`."""

import sys

from .. import accelerators
from ..runtime.header import spec_header
from ..runtime.kernel import Kernel


def generate(kernel: Kernel) -> None:
    kernel.source.with_name("spec.h").write_text(spec_header(kernel))


if __name__ == "__main__":
    for name in sys.argv[1:] or accelerators.names():
        generate(accelerators.kernel(name))
