"""The YouTube task types, and the table that their results are loaded into."""
