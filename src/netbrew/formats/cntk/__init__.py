"""CNTK's Network Description Language, and the config files around it."""
