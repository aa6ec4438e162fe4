"""Tables without a key: rows are told apart by their digests, and a pass is one transaction."""
