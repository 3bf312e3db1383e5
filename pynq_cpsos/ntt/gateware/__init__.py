"""NTT_multiplier as a streaming circuit in Amaranth, one product every 128 cycles. Start at top.py."""
