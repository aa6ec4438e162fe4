"""Tables that stay behind on purpose."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from table_sync.model.columns import TableName
from table_sync.model.errors import Refused
from table_sync.model.names import display_name, split_name

_ENCLOSED = r'\[(?:[^\]]|\]\])+\]|"(?:[^"]|"")+"'


@dataclass(frozen=True)
class Exclusion:
    source_server: str
    source_database: str
    # As `schema.table` or `table`. Outside brackets and quotes, * and ? are wildcards.
    pattern: str

    def __str__(self) -> str:
        name = f"{display_name(self.source_database)}.{'' if split_name(self.pattern, 2)[0] else '.'}{self.pattern}"
        return f"{self.source_server}:{name}" if self.source_server else name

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


def has_wildcard(pattern: str) -> bool:
    return bool({"*", "?"} & set(re.sub(_ENCLOSED, "", pattern)))


def pattern_within(database: str, written: str) -> str:
    """Takes the database off a pattern that names it."""
    named = split_name(written, 3)[0]
    if not named:
        return written.strip()
    if named.casefold() != database.casefold():
        raise Refused(f"{written} is not in the database {database}.", "exclude")
    return re.sub(rf"^\s*(?:{_ENCLOSED}|[^.]*)\s*\.\s*\.?", "", written).strip()


def _matches(pattern: str, name: str, is_plain: bool) -> bool:
    if is_plain:
        return pattern.casefold() == name.casefold()
    return fnmatchcase(name.casefold(), pattern.casefold().replace("[", "[[]"))
