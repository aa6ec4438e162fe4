"""New keys, split into ranges."""
