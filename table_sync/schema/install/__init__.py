"""Puts objects into the target, proves them, and takes back those that are out of date."""
