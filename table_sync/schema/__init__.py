"""The target's tables: their creation, their drift and their constraints."""
