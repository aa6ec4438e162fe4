"""Tables made of literals, on which rowferry's own statements can be tried with no right but SELECT."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from table_sync.model.columns import SourceColumn, SourceTable, TableName
from table_sync.source.errors import SourceSaidNo
from table_sync.source.expressions import quote, table_reference
from table_sync.source.hard_values import HardValue
from table_sync.source.server import Answer, Session
from table_sync.source.sql import Sql

_NAME = TableName("rowferry", "literals")
# The test value of the algorithm's own standard.
_KNOWN_DIGEST = "SELECT HASHBYTES('MD5', 0x616263)", bytes.fromhex("900150983cd24fb0d6963f7d28e17f72")


class LiteralSession(Session):
    """Sends the literals wherever a statement names their table."""

    _rows_sql = ""

    def holding(self, columns: Sequence[SourceColumn], rows: Sequence[Sequence[str]]) -> SourceTable:
        """Makes these the table's rows, from now on."""
        selects = [
            ", ".join(
                f"{_typed(value, column)} AS {quote(column.name)}"
                for value, column in zip(row, columns, strict=True)
            )
            for row in rows
        ]
        self._rows_sql = f"(SELECT {' UNION ALL SELECT '.join(selects)})"
        return SourceTable("", _NAME, tuple(columns), (), is_before_2016=self.is_before_2016)

    def can_hold(self, column: SourceColumn, value: HardValue) -> bool:
        try:
            return bool(self.rows(f"SELECT 1 WHERE {value.is_held.format(_typed(value.literal, column))}"))
        except SourceSaidNo:
            return False

    def hashes_rightly(self) -> bool:
        statement, expected = _KNOWN_DIGEST
        return bool(self.rows(statement)[0][0] == expected)

    def results(self, statements: Sequence[Sql]) -> list[Answer]:
        return super().results([Sql(self._filled(each.text), each.parameters) for each in statements])

    def arrow(
        self, statement: str, parameters: Sequence[object], chunk_rows: int, byte_limit: int | None = None
    ) -> tuple[pa.RecordBatch, bool]:
        return super().arrow(self._filled(statement), parameters, chunk_rows, byte_limit)

    def arrow_batches(
        self, statement: str, parameters: Sequence[object], chunk_rows: int
    ) -> Iterator[pa.RecordBatch]:
        return super().arrow_batches(self._filled(statement), parameters, chunk_rows)

    def _filled(self, statement: str) -> str:
        return statement.replace(table_reference(_NAME), self._rows_sql)


def _typed(literal: str, column: SourceColumn) -> str:
    return f"CAST({literal} AS {column.declared})" + (
        f" COLLATE {column.collation}" if column.collation else ""
    )
