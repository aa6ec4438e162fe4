"""The tables as they are at the newest migration."""
