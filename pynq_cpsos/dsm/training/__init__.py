"""Trains the mouth and eye models: `python -m pynq_cpsos.dsm.training --help`."""
