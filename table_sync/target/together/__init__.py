"""Writes rows that block each other, in several tables at once and with every constraint in place."""
