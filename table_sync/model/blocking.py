"""The refusals that other rows cause, and that a change to those rows can lift. They are Postgres's own codes."""

FOREIGN_KEY_VIOLATION = "23503"
UNIQUE_VIOLATION = "23505"
BLOCKED = (FOREIGN_KEY_VIOLATION, UNIQUE_VIOLATION)
