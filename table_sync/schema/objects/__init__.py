"""What each kind of object in a source's schema becomes in Postgres. Nothing here writes."""
