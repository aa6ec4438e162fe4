"""Who is due, and parents before children."""
