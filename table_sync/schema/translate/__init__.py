"""A T-SQL expression or view into Postgres's, by its meaning. Pure."""
