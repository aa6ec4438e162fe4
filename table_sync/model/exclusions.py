"""Tables that stay behind on purpose."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from table_sync.model.columns import TableName
from table_sync.model.names import split_name


@dataclass(frozen=True)
class Exclusion:
    source_server: str
    source_database: str
    # As `schema.table` or `table`. Outside brackets and quotes, * and ? are wildcards.
    pattern: str

    def is_about(self, source_server: str, database: str) -> bool:
        return (self.source_server, self.source_database.casefold()) == (source_server, database.casefold())

    def covers(self, name: TableName) -> bool:
        """A pattern without a schema covers every schema."""
        schema, table = split_name(self.pattern, 2)
        written = self.pattern.strip()
        is_schema_plain, is_table_plain = written.startswith(("[", '"')), written.endswith(("]", '"'))
        return (not schema or _matches(schema, name.schema, is_schema_plain)) and _matches(
            table, name.table, is_table_plain
        )


def _matches(pattern: str, name: str, is_plain: bool) -> bool:
    if is_plain:
        return pattern.casefold() == name.casefold()
    return fnmatchcase(name.casefold(), pattern.casefold().replace("[", "[[]"))
