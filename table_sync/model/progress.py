"""How far a step over several tables is."""

from table_sync.model.results import Progress


class OverallProgress(Progress):
    """`rows` and `fraction` are of all the step's tables together."""

    # What is being done, as in "Comparing".
    step: str
    # The table that was last heard of.
    table: str | None = None
    tables_done: int = 0
    tables: int = 0
