"""Speed-limit signs: FFT correlation finds candidates, a reader names them, and frames vote."""
