"""A trivial accelerator, for testing the runtime by itself."""
