"""Light-field prefiltering: a screen behind a pinhole mask that looks sharp without glasses."""
