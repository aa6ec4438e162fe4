"""The statements that read one table. Building them is kept apart from running them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from table_sync.model.columns import Family, SourceColumn, SourceTable
from table_sync.model.fingerprints import MODULI, OFFSET
from table_sync.model.keys import Key, Marks, Span
from table_sync.model.plan import Plan
from table_sync.source import expressions
from table_sync.source.digests import RowDigest, row_digest
from table_sync.source.expressions import column_reference
from table_sync.source.keys import SourceKey, source_key
from table_sync.source.short_values import shortened
from table_sync.source.sql import Sql, joined


@dataclass(frozen=True)
class Selection:
    """Which rows and columns of a table a worker reads."""

    table: SourceTable
    source_key: SourceKey
    columns: tuple[SourceColumn, ...]
    # Times bound for a text column, where even the seventh digit and the offset fit.
    read_as_text: frozenset[str]
    marks: Marks
    from_key: int | None
    # The worker's row filter, written out anew.
    row_filter: str | None = None

    @classmethod
    def of(cls, plan: Plan) -> "Selection":
        as_text = (pair.source for pair in plan.pairs if pair.target.family is Family.TEXT)
        exact = frozenset(
            column.name for column in as_text if column.type in expressions.TYPES_WITH_EXACT_TEXT
        )
        key = source_key(plan.key_kind)
        settings = plan.settings
        row_filter = _condition(settings.row_filter, plan.source) if settings.row_filter else None
        return cls(plan.source, key, plan.source_columns, exact, plan.marks, settings.from_key, row_filter)

    @property
    def key(self) -> tuple[SourceColumn, ...]:
        return self.source_key.columns

    @property
    def key_place(self) -> int | None:
        return self.source_key.place_among(self.columns)

    @property
    def key_apart(self) -> list[str]:
        """What to select for a row's key, where its values don't hold it."""
        return self.source_key.selected if self.key_place is None else []

    @property
    def has_long_columns(self) -> bool:
        return any(column.is_unbounded for column in self.columns)

    def having(self, keys: Sequence[Key]) -> Sql:
        return self.source_key.having(keys)

    @property
    def rowversion(self) -> SourceColumn | None:
        return next((column for column in self.table.columns if column.type == "rowversion"), None)

    @cached_property
    def source(self) -> str:
        """What follows FROM, in a statement that may use `mark` or `sums`. The table is `t`."""
        applied = self._digest.applied if self.marks is Marks.DIGEST else ""
        return self.plain_source + applied

    def values(self) -> list[str]:
        return [
            expressions.exact_text(column)
            if column.name in self.read_as_text
            else expressions.value(column, is_before_2016=self.table.is_before_2016)
            for column in self.columns
        ]

    def mark(self) -> list[str]:
        """One expression, or none where changes aren't followed."""
        if self.marks is Marks.DIGEST:
            return [self._digest.expression]
        if self.marks is Marks.ROWVERSION and self.rowversion is not None:
            return [f"CAST({column_reference(self.rowversion)} AS bigint)"]
        return []

    def sums(self) -> str:
        """The aggregates of a fingerprint. Mirrors `model.fingerprints`."""
        if self.marks is Marks.DIGEST:
            return f"COUNT_BIG(*), SUM(CAST({self.mark()[0]} AS decimal(38,0)))"
        number = (self.mark() or [f"CAST({column_reference(self.key[0])} AS bigint)"])[0]
        first, second = MODULI
        rest = f"({number} % {first})"
        mixed = f"({rest} * ({rest} + {OFFSET}) % {first})"
        return f"COUNT_BIG(*), SUM({mixed} * {mixed} % {second}), SUM({number} / {first})"

    def rows(self, where: Sql, limit: int, longest: int | None = None) -> Sql:
        """With `longest`, long values are cut to that length."""
        values = self.values()
        if longest is not None:
            values = [shortened(*each, longest) for each in zip(self.columns, values, strict=True)]
        return self._ordered([*self.key_apart, *self.mark(), *values], where, limit)

    def listing(self, where: Sql, limit: int) -> Sql:
        return self._ordered([*self.source_key.selected, *self.mark()], where, limit)

    def sizes(self, where: Sql, limit: int) -> Sql:
        return self._ordered(
            [expressions.total_size([c for c in self.columns if c.is_unbounded])], where, limit
        )

    def utf16(self, column: SourceColumn, where: Sql, limit: int) -> Sql:
        return self._ordered([*self.source_key.selected, expressions.utf16_bytes(column)], where, limit)

    def last_key(self, where: Sql | None = None) -> Sql:
        return self._ordered(self.source_key.selected, where or self.within(Span()), 1, " DESC")

    def count(self, where: Sql, limit: int) -> Sql:
        """Counts the first `limit` rows, and gives the last of them where the key is a number."""
        page = self._ordered([column_reference(self.key[0])], where, limit)
        last = self.source_key.highest("c0")
        return Sql(f"SELECT COUNT_BIG(*), {last} FROM ({page.text}) AS page", page.parameters)

    def key_after(self, where: Sql, rows: int) -> Sql:
        """The last key of the first `rows` rows, if there are so many."""
        order = ", ".join(column_reference(column) for column in self.key)
        keys = f"SELECT {_numbered(self.source_key.selected)} FROM {self.plain_source} WHERE {where.text}"
        return Sql(f"{keys} ORDER BY {order} OFFSET {rows - 1} ROWS FETCH NEXT 1 ROWS ONLY", where.parameters)

    def null_key(self) -> Sql:
        is_null = " OR ".join(f"{column_reference(column)} IS NULL" for column in self.key)
        where = replace(self, from_key=None).within(Span(), Sql(f"({is_null})"))
        return Sql(f"SELECT TOP (1) 1 FROM {self.plain_source} WHERE {where.text}")

    def fingerprint(self, span: Span) -> Sql:
        where = self.within(span)
        return Sql(f"SELECT {self.sums()} FROM {self.source} WHERE {where.text}", where.parameters)

    def within(self, span: Span, only: Sql | None = None) -> Sql:
        conditions = [
            self.source_key.compared(operator, bound)
            for operator, bound in ((">", span.low), ("<", span.high))
            if bound is not None
        ]
        if only is not None:
            conditions.append(only)
        if self.row_filter is not None:
            conditions.append(Sql(f"({self.row_filter})"))
        if self.from_key is not None:
            conditions.append(Sql(f"{column_reference(self.key[0])} >= CAST(? AS bigint)", (self.from_key,)))
        return joined(" AND ", conditions) if conditions else Sql("1 = 1")

    def _ordered(self, selected: Sequence[str], where: Sql, limit: int, direction: str = "") -> Sql:
        order = ", ".join(column_reference(column) + direction for column in self.key)
        text = f"SELECT TOP ({limit}) {_numbered(selected)} FROM {self.source} WHERE {where.text} ORDER BY {order}"
        return Sql(text, where.parameters)

    @cached_property
    def _digest(self) -> RowDigest:
        return row_digest(self.columns, is_before_2016=self.table.is_before_2016)

    @property
    def plain_source(self) -> str:
        """What follows FROM, in a statement that needs no mark."""
        return f"{expressions.table_reference(self.table.name)} AS t"


def _condition(row_filter: str, table: SourceTable) -> str:
    # The parser takes a while to import, and most workers have no filter.
    from table_sync.source.row_filter import written_anew

    return written_anew(row_filter, table)


def _numbered(selected: Sequence[str]) -> str:
    return ", ".join(f"{expression} AS c{position}" for position, expression in enumerate(selected))
