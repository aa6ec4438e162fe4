"""Reads one table's rows, keys and fingerprints, one short statement at a time."""

import re
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from table_sync.model import fingerprints
from table_sync.model.columns import Family, SourceColumn
from table_sync.model.errors import Refused
from table_sync.model.keys import (
    HALF_SURROGATE,
    KEY,
    MARK,
    Key,
    Marks,
    Span,
    among,
    last_key,
    listing_of,
    raw_bytes,
    shown,
)
from table_sync.model.names import display_list
from table_sync.model.remedies import (
    MIRROR_IT,
    NAME_A_KEY,
    Remedy,
)
from table_sync.source.errors import SourceSaidNo
from table_sync.source.queries import Selection
from table_sync.source.seeks import last_seek, seeks
from table_sync.source.server import Session
from table_sync.source.sql import Sql

_COUNT_ROWS = 1_000_000
# SQL Server takes 2,100 parameters in one statement.
_PARAMETERS = 600
_CHUNK_ROWS = 16_384
# The driver reserves this much for any value of varying length.
_BYTES_PER_VALUE = 50
_REPLACEMENT = "\ufffd"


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


class Reader:
    def __init__(self, session: Session, selection: Selection, batch_bytes: int) -> None:
        self._batch_bytes = batch_bytes
        self.session = session
        self.selection = selection
        self._has_unbounded = any(column.is_unbounded for column in selection.columns)
        self._widest_row = sum(max(2 * column.size, _BYTES_PER_VALUE) for column in selection.columns)

    def without_marks(self) -> "Reader":
        return Reader(self.session, replace(self.selection, marks=Marks.NONE), self._batch_bytes)

    def last_key(self) -> Key | None:
        found = self._keys(self._arrow(self.selection.last_key(last_seek(self.selection))).columns)
        return found[0].as_py() if len(found) and found[0].is_valid else None

    def refuse_null_keys(self) -> None:
        if any(column.nullable for column in self.selection.key) and self._rows(self.selection.null_key()):
            raise self._bad_key("is NULL in some rows", NAME_A_KEY)

    def count_page(self, span: Span, limit: int) -> tuple[int, Key | None]:
        """Counts up to `limit` rows, and gives the last one's key if there may be more."""
        left = limit
        for where in seeks(self.selection, span, limit):
            [(count, last)] = self._rows(self.selection.count(where, left))
            if count < left:
                left -= count
            elif last is not None:
                return limit, int(last)
            else:
                return limit, self._keys(self._arrow(self.selection.key_after(where, left)).columns)[
                    0
                ].as_py()
        return limit - left, None

    def count(self, span: Span) -> int:
        total = 0
        while True:
            count, last = self.count_page(span, _COUNT_ROWS)
            total += count
            if last is None:
                return total
            span = span.above(last)

    def fingerprint(self, span: Span) -> str:
        [sums] = self._rows(self.selection.fingerprint(span))
        return fingerprints.spelled(self.selection.marks.value, sums)

    def fingerprint_of(self, listing: pa.RecordBatch) -> str:
        """What `fingerprint` gives for a span that holds just these rows."""
        marks = self.selection.marks
        add_up = fingerprints.plain_sums if marks is Marks.DIGEST else fingerprints.mixed_sums
        return fingerprints.spelled(marks.value, add_up(listing[KEY if marks is Marks.NONE else MARK]))

    def spans_changed(self, spans: Sequence[Span], since: int, before: int) -> list[Span]:
        """Those of some adjoining spans in which a row has a rowversion from `since` and below `before`."""
        size = _PARAMETERS // (6 * len(self.selection.key))
        groups = (spans[start : start + size] for start in range(0, len(spans), size))
        return [
            group[position]
            for group in groups
            for (position,) in self._rows(self.selection.spans_changed(group, since, before))
        ]

    def listing(self, span: Span, limit: int) -> pa.RecordBatch:
        return self._listing(seeks(self.selection, span, limit), limit)

    def listings(self, span: Span, page_rows: int) -> Iterator[pa.RecordBatch]:
        while len(page := self.listing(span, page_rows)):
            yield page
            if len(page) < page_rows:
                return
            span = span.above(last_key(page))

    def look_up(self, keys: pa.Array) -> Iterator[pa.RecordBatch]:
        """Lists the rows that the server takes for these keys, which ignores letter case as it likes."""
        for group in self._groups(keys):
            yield self._listing([self.selection.within(Span(), self.selection.having(group))], len(group) + 1)

    def pages(self, span: Span, page_rows: int, only: Sql | None = None) -> Iterator[Page]:
        """Batches in key order. Only the last can be empty."""
        limits: list[int] = []
        while True:
            wheres = seeks(self.selection, span, page_rows + 1, only)
            limits = limits or self._limits(wheres, page_rows)
            limit = limits.pop(0)
            batch, was_cut = self._batch(wheres, limit)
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

    def _limits(self, wheres: Sequence[Sql], page_rows: int) -> list[int]:
        """Row counts for the next pages.

        The driver can only be stopped between chunks that it has read whole, so where one value can
        be of any size, the sizes are asked for first.
        """
        if not self._has_unbounded:
            return [page_rows]
        sizes = self._in_turn(self.selection.sizes, wheres, page_rows)[0].column(0).to_numpy()
        pages = (np.cumsum(sizes) - sizes) // self._batch_bytes
        limits = np.unique(pages, return_counts=True)[1].tolist() or [0]
        # Asking for one row more than there are shows that the page is the last.
        return [*limits[:-1], limits[-1] + (len(sizes) < page_rows)]

    def _batch(self, wheres: Sequence[Sql], limit: int) -> tuple[pa.RecordBatch, bool]:
        selection = self.selection
        chunk_rows = max(1, min(limit, _CHUNK_ROWS, self._batch_bytes // self._widest_row))
        read, was_cut = self._in_turn(selection.rows, wheres, limit, chunk_rows, 2 * self._batch_bytes)
        values = read.columns[-len(selection.columns) :]
        head = read.columns[: -len(selection.columns)]
        if selection.key_place is not None:
            head.insert(0, values[selection.key_place])
        listing = self._checked_listing(head)
        names = [KEY, MARK, HALF_SURROGATE, *map(str, range(len(values)))]
        halves = self._half_surrogates(listing[KEY], values)
        return pa.record_batch([*listing.columns, halves, *values], names), was_cut

    def _listing(self, wheres: Sequence[Sql], limit: int) -> pa.RecordBatch:
        return self._checked_listing(self._in_turn(self.selection.listing, wheres, limit)[0].columns)

    def _in_turn(
        self,
        statement_for: Callable[[Sql, int], Sql],
        wheres: Sequence[Sql],
        limit: int,
        chunk_rows: int = _CHUNK_ROWS,
        byte_limit: int | None = None,
    ) -> tuple[pa.RecordBatch, bool]:
        """The first `limit` rows under one condition after another, and whether `byte_limit` cut them short."""
        parts, was_cut = [], False
        for where in wheres:
            statement = statement_for(where, limit)
            part, was_cut = self.session.arrow(
                statement.text, statement.parameters, max(1, min(chunk_rows, limit)), byte_limit
            )
            parts.append(part)
            limit -= len(part)
            if was_cut or not limit:
                break
        return parts[0] if len(parts) == 1 else pa.concat_batches(parts), was_cut

    def _checked_listing(self, columns: list[pa.Array]) -> pa.RecordBatch:
        keys = self._keys(columns[: len(self.selection.key)])
        if keys.null_count:
            raise self._bad_key("is NULL in some rows", NAME_A_KEY)
        repeated = keys[1:].filter(pc.equal(keys[1:], keys[:-1]))
        if len(repeated):
            raise self._bad_key(f"repeats (more than one row has {shown(repeated[0].as_py())})", NAME_A_KEY)
        if any(column.family is Family.TEXT for column in self.selection.key):
            self._refuse_altered_keys(keys)
        return listing_of(keys, None if self.selection.marks is Marks.NONE else columns[-1])

    def _refuse_altered_keys(self, keys: pa.Array) -> None:
        """The server doesn't know a key in which the driver had to replace a character."""
        for group in self._groups(keys.filter(pc.match_substring(keys, _REPLACEMENT))):
            if len(self._arrow(self.selection.listing(self.selection.having(group), len(group)))) < len(
                group
            ):
                raise self._bad_key("holds half a surrogate pair in some row. Correct it in the source")

    def _keys(self, parts: Sequence[pa.Array]) -> pa.Array:
        try:
            return self.selection.source_key.array(parts)
        except pa.ArrowInvalid:
            raise self._bad_key("has a value that is too large for a bigint", MIRROR_IT) from None

    def _half_surrogates(self, keys: pa.Array, values: Sequence[pa.Array]) -> pa.Array:
        """The driver turns half a surrogate pair into U+FFFD; the stored bytes tell it from a true one."""
        found = pa.nulls(len(keys), pa.int16())
        for position, (column, text) in enumerate(zip(self.selection.columns, values, strict=True)):
            if column.family is Family.TEXT and _REPLACEMENT.encode()[0] in raw_bytes(text):
                suspects = keys.filter(pc.match_substring(text, _REPLACEMENT))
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

    def _groups(self, keys: pa.Array) -> Iterator[list[Key]]:
        size = _PARAMETERS // len(self.selection.key)
        return (keys[start : start + size].to_pylist() for start in range(0, len(keys), size))

    def _rows(self, statement: Sql) -> list[tuple[int, ...]]:
        return self.session.rows(statement.text, statement.parameters)

    def _arrow(self, statement: Sql) -> pa.RecordBatch:
        return self.session.arrow(statement.text, statement.parameters, _CHUNK_ROWS)[0]

    def _bad_key(self, fault: str, *remedies: Remedy) -> Refused:
        names = display_list(column.name for column in self.selection.key)
        return Refused(f"The key {names} of {self.selection.table} {fault}.", "pk_column", *remedies)


def read_ahead(pages: Iterator[Page]) -> Generator[Page, None, None]:
    with ThreadPoolExecutor(1, "reader") as reader:
        coming = reader.submit(next, pages)
        while not (page := coming.result()).is_last:
            coming = reader.submit(next, pages)
            yield page
        yield page
