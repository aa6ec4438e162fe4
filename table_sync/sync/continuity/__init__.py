"""Checks that each side, and the settings, still carry on from where the record left them."""
