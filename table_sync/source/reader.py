"""Reads one table's rows in key order, in batches of a bounded size."""

import re
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from table_sync.model.columns import Family, SourceColumn
from table_sync.model.keys import (
    HALF_SURROGATE,
    KEY,
    MARK,
    Key,
    Marks,
    Span,
    among,
    last_key,
    raw_bytes,
)
from table_sync.source import large_rows, short_values
from table_sync.source.errors import SourceSaidNo
from table_sync.source.key_reader import CHUNK_ROWS, REPLACEMENT, KeyReader
from table_sync.source.queries import Selection
from table_sync.source.seeks import seeks
from table_sync.source.server import Session
from table_sync.source.sql import Sql

# The driver reserves this much for any value of varying length.
_BYTES_PER_VALUE = 50
# In place of a page's number of rows: one row that is larger than a batch.
_LARGE_ROW = 0


class Page(NamedTuple):
    batch: pa.RecordBatch
    is_last: bool


def min_active_rowversion(session: Session) -> int | None:
    """Every rowversion below this one is committed. None on a server without the function."""
    try:
        [(lowest,)] = session.rows("SELECT CAST(MIN_ACTIVE_ROWVERSION() AS bigint)")
    except SourceSaidNo:
        return None
    return int(lowest)


class Reader(KeyReader):
    def __init__(self, session: Session, selection: Selection, batch_bytes: int) -> None:
        super().__init__(session, selection)
        self._batch_bytes = batch_bytes
        self._widest_row = sum(max(2 * column.size, _BYTES_PER_VALUE) for column in selection.columns)

    def without_marks(self) -> "Reader":
        return Reader(self.session, replace(self.selection, marks=Marks.NONE), self._batch_bytes)

    def pages(self, span: Span, page_rows: int, only: Sql | None = None) -> Iterator[Page]:
        """Batches in key order. Only the last can be empty."""
        limits: list[int] = []
        longest = None
        while True:
            wheres = seeks(self.selection, span, page_rows + 1, only)
            if not limits:
                limits, longest = self._next_pages(wheres, page_rows)
            limit = limits.pop(0)
            batch = self._large_row(wheres) if limit == _LARGE_ROW else None
            limit, was_cut = max(limit, 1), False
            if batch is None:
                batch, was_cut = self._batch(wheres, limit, longest)
            is_last = not was_cut and (len(batch) < limit or last_key(batch) == span.high)
            yield Page(batch, is_last)
            if is_last:
                return
            span = span.above(last_key(batch))
            if was_cut:
                limits, page_rows = [], max(1, len(batch) * 7 // 8)

    def batches(self, keys: pa.Array, page_rows: int) -> Iterator[pa.RecordBatch]:
        """The rows of those keys that still exist."""
        for group in self._groups(keys):
            for page in self.pages(Span(), min(page_rows, len(group) + 1), self.selection.having(group)):
                yield among(page.batch, pa.array(group, keys.type))

    def usual_size(self, span: Span, rows: int) -> int:
        """The mean bytes of the long values in that many first rows; 0 where no column can hold one."""
        if not self.selection.has_long_columns:
            return 0
        sizes = self._sizes(seeks(self.selection, span, rows), rows)
        return int(sizes.sum()) // max(1, len(sizes))

    def _sizes(self, wheres: Sequence[Sql], rows: int) -> np.ndarray:
        return np.asarray(self._in_turn(self.selection.sizes, wheres, rows)[0].column(0).to_numpy())

    def _next_pages(self, wheres: Sequence[Sql], page_rows: int) -> tuple[list[int], int | None]:
        """Their row counts, and a length that holds all their long values if those are short.

        The driver can only be stopped between chunks that it has read whole, so where one value can
        be of any size, the sizes are asked for first.
        """
        if not self.selection.has_long_columns:
            return [page_rows], None
        sizes = self._sizes(wheres, page_rows)
        longest = short_values.length_for(self.selection.columns, int(sizes.max(initial=0)))
        return self._limits(sizes, page_rows), longest

    def _limits(self, sizes: np.ndarray, page_rows: int) -> list[int]:
        is_large = sizes > min(max(self._batch_bytes, large_rows.SMALLEST), large_rows.LARGEST)
        # A large row starts a page, and so does the row after it.
        pages = (np.cumsum(sizes) - sizes) // self._batch_bytes + 2 * np.cumsum(is_large) - is_large
        _, firsts, counts = np.unique(pages, return_index=True, return_counts=True)
        limits: list[int] = np.where(is_large[firsts], _LARGE_ROW, counts).tolist()
        if len(sizes) == page_rows:
            return limits
        # Asking for one row more than there are shows that the page is the last.
        return [*limits[:-1], limits[-1] + 1] if limits and limits[-1] != _LARGE_ROW else [*limits, 1]

    def _batch(self, wheres: Sequence[Sql], limit: int, longest: int | None) -> tuple[pa.RecordBatch, bool]:
        columns = self.selection.columns
        if longest is not None:
            # A server may refuse a value that has grown too long, or else cut it.
            with suppress(SourceSaidNo):
                read, was_cut = self._read(wheres, limit, longest)
                if not short_values.may_be_cut(columns, read.columns[-len(columns) :], longest):
                    return self._as_batch(read.columns), was_cut
        read, was_cut = self._read(wheres, limit, None)
        return self._as_batch(read.columns), was_cut

    def _read(self, wheres: Sequence[Sql], limit: int, longest: int | None) -> tuple[pa.RecordBatch, bool]:
        long_bytes = sum(2 * (longest or 0) for column in self.selection.columns if column.is_unbounded)
        chunk_rows = min(CHUNK_ROWS, self._batch_bytes // (self._widest_row + long_bytes))
        rows = partial(self.selection.rows, longest=longest)
        return self._in_turn(rows, wheres, limit, chunk_rows, 2 * self._batch_bytes)

    def _large_row(self, wheres: Sequence[Sql]) -> pa.RecordBatch | None:
        """None if the row went meanwhile."""
        # Two, so that a repeated key is refused.
        keys = self.without_marks()._listing(wheres, 2)[KEY][:1].to_pylist()
        if not keys:
            return None
        where = self.selection.within(Span(), self.selection.having(keys))
        found = large_rows.read_row(self.session, self.selection, where)
        return None if found is None else self._as_batch(*found)

    def _as_batch(self, columns: list[pa.Array], unread: int | None = None) -> pa.RecordBatch:
        """`unread` is the position of a value that was too large to read."""
        selection = self.selection
        head, values = columns[: -len(selection.columns)], columns[-len(selection.columns) :]
        if selection.key_place is not None:
            head.insert(0, values[selection.key_place])
        # A copy: the driver frees a batch only whole, so keys that outlive it would keep all its values.
        listing = pa.concat_batches([self._checked_listing(head)])
        faults = (
            self._half_surrogates(listing[KEY], values) if unread is None else pa.array([~unread], pa.int16())
        )
        names = [KEY, MARK, HALF_SURROGATE, *map(str, range(len(values)))]
        return pa.record_batch([*listing.columns, faults, *values], names)

    def _half_surrogates(self, keys: pa.Array, values: Sequence[pa.Array]) -> pa.Array:
        """The driver turns half a surrogate pair into U+FFFD; the stored bytes tell it from a true one."""
        found = pa.nulls(len(keys), pa.int16())
        for position, (column, text) in enumerate(zip(self.selection.columns, values, strict=True)):
            if column.family is Family.TEXT and REPLACEMENT.encode()[0] in raw_bytes(text):
                suspects = keys.filter(pc.match_substring(text, REPLACEMENT))
                altered = pa.array(list(self._keys_with_halves(column, suspects)), keys.type)
                found = pc.if_else(pc.is_in(keys, altered), pa.scalar(position, pa.int16()), found)
        return found

    def _keys_with_halves(self, column: SourceColumn, suspects: pa.Array) -> Iterator[Key]:
        for group in self._groups(suspects):
            statement = self.selection.utf16(column, self.selection.having(group), len(group))
            *parts, stored = self._arrow(statement).columns
            for key, data in zip(
                self._keys(parts).to_pylist(), stored.fill_null(b"").to_pylist(), strict=True
            ):
                if len(data) % 2 == 0 and re.search(
                    "[\ud800-\udfff]", data.decode("utf-16-le", "surrogatepass")
                ):
                    yield key


def read_ahead(pages: Iterator[Page]) -> Generator[Page, None, None]:
    with ThreadPoolExecutor(1, "reader") as reader:
        coming = reader.submit(next, pages)
        while not (page := coming.result()).is_last:
            coming = reader.submit(next, pages)
            yield page
        yield page
