"""Polynomial products modulo X^n + 1 by the number-theoretic transform: the NTT_multiplier kernel."""
