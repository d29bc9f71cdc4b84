"""Sweeps over recipe keys and seeds. Their whole state is in the database, so whoever drives one may die."""
