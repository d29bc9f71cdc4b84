"""The rules for operators that carry a state along the time axis."""
