"""What the calls of the API stand on: threads, live figures, long operations, bodies and error replies."""
