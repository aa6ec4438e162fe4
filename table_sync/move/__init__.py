"""The whole database, from its plan to the cut-over."""
