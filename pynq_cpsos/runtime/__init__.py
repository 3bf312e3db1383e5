"""What all accelerators share: kernel descriptions, the Overlay base class and its back ends."""
