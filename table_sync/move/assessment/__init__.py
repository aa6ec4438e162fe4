"""What a move would do, before anything is written. It needs no target."""
