"""Reads a table that has no key. A row's digest stands in for one, though equal rows share it."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from table_sync.model import fingerprints
from table_sync.model.columns import Family, SourceColumn
from table_sync.model.groups import groups_of
from table_sync.model.keys import HALF_SURROGATE, KEY, MARK, Marks, Span
from table_sync.source import expressions
from table_sync.source.large_rows import values_or_unread
from table_sync.source.queries import Selection
from table_sync.source.server import Session
from table_sync.source.sql import Sql

_CHUNK_ROWS = 16_384
# The driver can't be stopped within a chunk, and these values can be of any size.
_CHUNK_ROWS_UNBOUNDED = 16
_BATCH_ROWS = 50_000
_DIGESTS_LISTED = 2000


@dataclass(frozen=True)
class Buckets:
    """Some of the `count` groups into which rows fall by their digests."""

    count: int
    chosen: Collection[int]


@dataclass(frozen=True)
class KeylessReader:
    """Without a key there is nothing to page by, so each call is one scan of the table."""

    session: Session
    selection: Selection
    batch_bytes: int

    def count(self) -> int:
        statement = self._select("COUNT_BIG(*)")
        return int(self.session.rows(statement.text, statement.parameters)[0][0])

    def fingerprint(self) -> str:
        return self.fingerprints(1).get(0, fingerprints.spelled(Marks.DIGEST.value, (0, 0)))

    def fingerprints(self, bucket_count: int) -> dict[int, str]:
        """By bucket, without the empty ones."""
        digests, bucket = self._select(f"{self._digest} AS d"), f"ABS(r.d % {bucket_count})"
        rows = self.session.rows(
            f"SELECT {bucket}, COUNT_BIG(*), SUM(CAST(r.d AS decimal(38,0))) FROM ({digests.text}) AS r "
            f"GROUP BY {bucket}",
            digests.parameters,
        )
        return {int(number): fingerprints.spelled(Marks.DIGEST.value, sums) for number, *sums in rows}

    def digests(self, buckets: Buckets) -> pa.Array:
        statement = self._select(f"{self._digest} AS d", self._in_buckets(buckets))
        return self.session.arrow(statement.text, statement.parameters, _CHUNK_ROWS)[0].column(0)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """All rows, in no order. KEY and MARK both hold the digest."""
        return self._batches(None)

    def batches_with(self, digests: Collection[int], buckets: Buckets) -> Iterator[pa.RecordBatch]:
        """At least the rows with those digests, which lie in those buckets."""
        is_few = len(digests) <= _DIGESTS_LISTED
        return self._batches(self._having(digests) if is_few else self._in_buckets(buckets))

    def _batches(self, only: Sql | None) -> Iterator[pa.RecordBatch]:
        columns = self.selection.columns
        selected = (
            f"{value} AS c{place}"
            for place, value in enumerate([self._digest, *values_or_unread(self.selection)])
        )
        statement = self._select(", ".join(selected), only)
        chunk_rows = max(
            1, min(_CHUNK_ROWS, self.batch_bytes // sum(max(2 * each.size, 50) for each in columns))
        )
        if any(column.is_unbounded for column in columns):
            chunk_rows = min(chunk_rows, _CHUNK_ROWS_UNBOUNDED)
        chunks, rows, size = [], 0, 0
        for chunk in self.session.arrow_batches(statement.text, statement.parameters, chunk_rows):
            chunks.append(chunk)
            rows, size = rows + len(chunk), size + chunk.nbytes
            if rows >= _BATCH_ROWS or size >= self.batch_bytes:
                yield self._batch(chunks)
                chunks, rows, size = [], 0, 0
        if rows:
            yield self._batch(chunks)

    def _batch(self, chunks: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
        digests, halves, *values = pa.concat_batches(chunks).columns
        for position, (column, text) in enumerate(zip(self.selection.columns, values, strict=True)):
            # The driver turns half a surrogate pair into U+FFFD; the stored bytes tell it from a true one.
            if column.family is Family.TEXT and len(
                suspects := digests.filter(pc.match_substring(text, "\ufffd"))
            ):
                altered = pa.array(
                    list(self._with_halves(column, np.unique(suspects).tolist())), digests.type
                )
                halves = pc.if_else(pc.is_in(digests, altered), pa.scalar(position, pa.int16()), halves)
        names = [KEY, MARK, HALF_SURROGATE, *map(str, range(len(values)))]
        return pa.record_batch([digests, digests, halves, *values], names)

    def _with_halves(self, column: SourceColumn, suspects: list[int]) -> Iterator[int]:
        for group in groups_of(suspects, _DIGESTS_LISTED):
            having = self._having(group)
            statement = self._select(f"{self._digest}, {expressions.utf16_bytes(column)}", having)
            for digest, data in self.session.rows(statement.text, statement.parameters):
                if len(data) % 2 == 0 and re.search(
                    "[\ud800-\udfff]", data.decode("utf-16-le", "surrogatepass")
                ):
                    yield digest

    def _having(self, digests: Collection[int]) -> Sql:
        return Sql(f"{self._digest} IN ({', '.join(map(str, digests))})")

    def _in_buckets(self, buckets: Buckets) -> Sql | None:
        if len(buckets.chosen) == buckets.count:
            return None
        return Sql(f"ABS({self._digest} % {buckets.count}) IN ({', '.join(map(str, buckets.chosen))})")

    def _select(self, selected: str, only: Sql | None = None) -> Sql:
        where = self.selection.within(Span(), only)
        return Sql(f"SELECT {selected} FROM {self.selection.source} WHERE {where.text}", where.parameters)

    @property
    def _digest(self) -> str:
        return self.selection.mark()[0]
