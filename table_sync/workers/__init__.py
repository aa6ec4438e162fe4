"""Adding, changing and examining workers."""
