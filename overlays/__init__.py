"""Board settings and built xclbins. PYNQ finds this folder through the pynq.overlays entry point."""
