"""Changes to keys that the record covers: finding them, and mending them."""
