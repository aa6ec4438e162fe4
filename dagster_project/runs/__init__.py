"""What one run does with its passes, and what it leaves in Dagster's history."""
