"""One module a back end, imported only once it is chosen."""

NAMES = ("cpu", "pynq", "xrt", "emu", "opencl", "rtl")
