"""Operators that carry a state along the time axis."""
