"""Assets, and their partitions and checks."""
