"""What names mean at one place in a statement."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from sqlglot import exp

from demo_stack.standin.catalog import Database, folded
from demo_stack.standin.errors import SqlError, unsupported
from demo_stack.standin.sqltypes import SqlType, Value

# No stored text holds this character, so it can mark the names of late values in translated SQL.
LATE = "\0"


def late(name: str, type_: SqlType) -> Value:
    """A variable or a fact of the session, filled in each time the statement runs."""
    return Value(f"{LATE}{name}{LATE}::{type_.postgres}", type_)


class Query(NamedTuple):
    sql: str
    columns: list[tuple[str, SqlType]]


class Source(NamedTuple):
    name: str
    columns: list[tuple[str, Value]]


@dataclass
class Translation:
    """Everything that the translation of one statement depends on."""

    database: Database
    databases: Sequence[Database]
    login: str
    variables: Mapping[str, SqlType]
    translate_query: Callable[[exp.Expr, "Scope"], Query]
    views_entered: int = 0
    tables_to_lock: list[str] = field(default_factory=list)
    stored_variables: dict[str, SqlType] = field(default_factory=dict)
    _numbers: Iterator[int] = field(default_factory=count)

    def alias(self) -> str:
        return f"r{next(self._numbers)}"


@dataclass
class Scope:
    translation: Translation
    sources: list[Source] = field(default_factory=list)
    outer: "Scope | None" = None
    common_tables: dict[str, Query] = field(default_factory=dict)
    # Text is grouped by its key; a member of the group stands for it.
    group_members: dict[str, str] = field(default_factory=dict)
    # Inside a user's function: its parameters.
    arguments: dict[str, Value] = field(default_factory=dict)

    def nested(self) -> "Scope":
        return Scope(
            self.translation, outer=self, common_tables=dict(self.common_tables), arguments=self.arguments
        )

    def query(self, node: exp.Expr) -> Query:
        return self.translation.translate_query(node, self)

    def visible(self, table: str) -> list[tuple[str, Value]]:
        sources = (source for source in self.sources if not table or folded(source.name) == folded(table))
        return [column for source in sources for column in source.columns]

    def column(self, table: str, name: str) -> Value:
        wanted = folded(name)
        matches = [value for known, value in self.visible(table) if folded(known) == wanted]
        if len(matches) > 1:
            raise SqlError(209, f"Ambiguous column name '{name}'.")
        if matches:
            return matches[0]
        if self.outer:
            return self.outer.column(table, name)
        raise SqlError(207, f"Invalid column name '{name}'.")


def only(node: exp.Expr, *understood: str) -> None:
    """Refuses a node with a part that the caller would pass over."""
    for part, content in node.args.items():
        if content and part not in understood:
            raise unsupported(f"{part.strip('_')} in {node.key.upper()}")
