"""Comparing every value."""
