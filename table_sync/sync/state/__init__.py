"""What lasts for one pass: its options, its figures, and its hold on the record."""
