"""The driver monitor on videos and cameras: outputs, many files at once, and the notebook widget."""
