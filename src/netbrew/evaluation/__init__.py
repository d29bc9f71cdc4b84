"""How good a model is: its scores, their report, and whether it should serve."""
