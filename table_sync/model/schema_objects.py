"""What becomes of each part of a source's schema, other than its tables and rows."""

from collections.abc import Iterable
from typing import Literal

from pydantic import computed_field

from table_sync.model.remedies import Remedy
from table_sync.model.results import Report

ObjectKind = Literal[
    "default",
    "check",
    "computed",
    "sequence",
    "index",
    "foreign_key",
    "view",
    "procedure",
    "function",
    "trigger",
]
# The rest are traits of a column or a table, and no objects of their own in the source.
Kind = (
    ObjectKind
    | Literal[
        "table",
        "text",
        "range",
        "rowversion",
        "comment",
    ]
)
State = Literal[
    # It can be carried over, and the target doesn't have it yet.
    "planned",
    "done",
    # It is proved, and would fight the sync, so the cut-over installs it with the seal.
    "at_cutover",
    # rowferry doesn't carry it over.
    "by_hand",
    # Postgres refused it, or it failed its proof. It isn't installed, and the next run tries again.
    "failed",
    # A foreign key that the rows don't satisfy. No cut-over passes it.
    "blocking",
]


class SchemaObject(Report):
    kind: Kind
    # As in `dbo.Orders.CK_Freight`, `dbo.Orders.Freight` for a column's, or `dbo.Invoices` for a view.
    name: str
    state: State
    # The source's table, as in `dbo.Orders`, where the object belongs to one.
    table: str | None = None
    reason: str | None = None
    remedies: tuple[Remedy, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def carried(self) -> bool:
        return self.state in ("planned", "done", "at_cutover")


class SchemaOutcome(Report):
    # Those that ran or, in a dry run, would.
    statements: list[str]
    # Those that wait for the seal.
    at_cutover: list[str]
    objects: list[SchemaObject]


class SequenceValue(Report):
    # The target's sequence, and the column that it numbers, if it belongs to one.
    sequence: str
    table: str | None = None
    column: str | None = None
    next_value: int


def in_state(objects: Iterable[SchemaObject], *states: State) -> list[SchemaObject]:
    return [each for each in objects if each.state in states]
