"""Plain values: names, columns, keys, settings, plans, results and errors."""
