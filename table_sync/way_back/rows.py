"""Reads rows of both sides in a form in which they can be compared. Postgres prints and hashes them all."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from table_sync.model.checksums import Checksum
from table_sync.model.columns import Family
from table_sync.model.groups import groups_of
from table_sync.model.keys import FIRST_VALUE, HALF_SURROGATE, KEY, MARK, Key, Marks, Span
from table_sync.model.ledger import TargetKey
from table_sync.model.limits import Limits
from table_sync.model.pairs import Pair
from table_sync.model.quoting import literal, qualified, quote
from table_sync.source.keyless import KeylessReader
from table_sync.source.queries import Selection
from table_sync.source.reader import Reader, read_ahead
from table_sync.source.server import Session
from table_sync.target.checksums import checksum_query
from table_sync.target.connection import Cursor
from table_sync.target.key_sql import ADDRESS, key_sql
from table_sync.target.keyless import hashes_to_be, row_hash
from table_sync.target.keys import Integers, integers
from table_sync.target.stage import STAGE, staged
from table_sync.values.convert import convert_batch
from table_sync.way_back.tables import Table, Values
from table_sync.way_back.values import arrow_type

# SQL Server takes 2,100 parameters in one statement.
_PARAMETERS = 600
_TARGET_KEYS_AT_ONCE = 20_000
_HASHED_AT_ONCE = 5000

Texts = tuple[str | None, ...]


class SourceRow(NamedTuple):
    # Without a key, its digest.
    key: Key
    mark: int
    hash: int
    values: Values
    # As Postgres would print them. Empty where they weren't asked for, or Postgres can't hold the row.
    texts: Texts
    # Whether the worker's filter lets it through.
    is_selected: bool = True


class TargetRow(NamedTuple):
    address: str
    hash: int
    texts: Texts


@dataclass(frozen=True)
class SourceRows:
    table: Table
    session: Session
    # Into Postgres, which hashes them.
    cursor: Cursor
    limits: Limits

    def with_keys(self, keys: Collection[Key], *, with_texts: bool = False) -> dict[str, SourceRow]:
        """By name, every row that the server takes for one of the keys, also outside the filter."""
        selection, kind = self.table.selection, self.table.plan.key_kind
        whole = replace(selection, row_filter=None, from_key=None)
        batches = list(self.looked_up(whole, keys))
        if not sum(map(len, batches)):
            return {}
        found = [
            row for batch in _merged(batches, self.limits) for row in self.rows(batch, with_texts=with_texts)
        ]
        if whole != selection:
            reader = Reader(self.session, replace(selection, marks=Marks.NONE), self.limits.batch_bytes)
            listings = reader.look_up(kind.array([row.key for row in found]))
            selected = {key for listing in listings for key in listing[KEY].to_pylist()}
            found = [row._replace(is_selected=row.key in selected) for row in found]
        return {self.table.name_of(row.values): row for row in found}

    def looked_up(self, selection: Selection, keys: Collection[Key]) -> Iterator[pa.RecordBatch]:
        reader = Reader(self.session, selection, self.limits.batch_bytes)
        for group in groups_of(sorted(keys), _PARAMETERS // len(selection.key)):
            yield from (page.batch for page in reader.pages(Span(), len(group) + 1, selection.having(group)))

    def every_batch(self) -> Iterator[pa.RecordBatch]:
        selection, limits = self.table.selection, self.limits
        if not self.table.key:
            yield from KeylessReader(self.session, selection, limits.batch_bytes).batches()
            return
        reader = Reader(self.session, replace(selection, marks=Marks.NONE), limits.batch_bytes)
        reader.refuse_null_keys()
        with closing(read_ahead(reader.pages(Span(), limits.batch_rows))) as pages:
            yield from filter(len, (page.batch for page in pages))

    def hashes(self, batch: pa.RecordBatch) -> Integers:
        return hashes_to_be(self.cursor, self.table.plan, batch.select(self._own_columns))

    def rows(self, batch: pa.RecordBatch, *, with_texts: bool) -> list[SourceRow]:
        own = batch.select(self._own_columns)
        values = zip(*map(as_python, own.columns[FIRST_VALUE:]), strict=True)
        texts = self._texts(own) if with_texts else {}
        heads = zip(batch[KEY].to_pylist(), batch[MARK].to_pylist(), self.hashes(batch).tolist(), strict=True)
        return [
            SourceRow(key, mark, hashed, row, texts.get(place, ()))
            for place, ((key, mark, hashed), row) in enumerate(zip(heads, values, strict=True))
        ]

    def hashes_to_come(self, rows: Sequence[Values]) -> list[int]:
        """Those that these rows will have once they are written."""
        as_text, hashes = self.table.selection.read_as_text, []
        for group in groups_of(rows, _HASHED_AT_ONCE):
            values = [
                pa.array(column, pa.large_string() if each.name in as_text else arrow_type(each))
                for each, column in zip(self.table.columns, zip(*group, strict=True), strict=True)
            ]
            blank = pa.nulls(len(group), pa.int16())
            names = [KEY, MARK, HALF_SURROGATE, *map(str, range(len(values)))]
            batch = pa.record_batch([blank, blank, blank, *values], names)
            hashes += hashes_to_be(self.cursor, self.table.plan, batch).tolist()
        return hashes

    @cached_property
    def _own_columns(self) -> list[int]:
        """Of a batch, which has all the columns of the proof."""
        proved = self.table.proved.pairs
        return [*range(FIRST_VALUE), *(FIRST_VALUE + proved.index(pair) for pair in self.table.plan.pairs)]

    def _texts(self, batch: pa.RecordBatch) -> dict[int, Texts]:
        plan = self.table.plan
        rows = convert_batch(batch, plan.pairs, plan.choices).rows
        with (
            self.cursor.connection.transaction(force_rollback=True),
            staged(self.cursor, plan, plan.pairs, rows) as stage,
        ):
            stage.drop_unparsable()
            texts = ", ".join(
                printed(pair, f"CAST({stage.value(pair)} AS {pair.target.cast})") for pair in plan.pairs
            )
            return {row[0]: row[1:] for row in stage.run(f"SELECT s.n, {texts} FROM {STAGE} s")}


@dataclass(frozen=True)
class TargetRows:
    table: Table
    cursor: Cursor
    limits: Limits

    def key_of(self, texts: Texts) -> TargetKey:
        """A part that is NULL stays None."""
        return tuple(texts[self.table.places[name]] for name in self.table.key)  # type: ignore[misc]

    def with_keys(self, keys: Collection[TargetKey]) -> list[TargetRow]:
        """Also the rows that a column which ignores case takes for these."""
        plan, found = self.table.plan, []
        names = [f"k{place}" for place in range(len(plan.key))]
        same = " AND ".join(
            f"t.{quote(pair.target.name)} = CAST(k.{name} AS {pair.target.cast})"
            for pair, name in zip(plan.key, names, strict=True)
        )
        for group in groups_of(list(keys), _TARGET_KEYS_AT_ONCE):
            arrays = ", ".join(f"CAST({literal(list(part))} AS text[])" for part in zip(*group, strict=True))
            wanted = f"unnest({arrays}) AS k ({', '.join(names)})"
            if plan.target.is_indexed(plan.target_key):
                # OFFSET 0 makes the planner look each key up, where it might read the whole table.
                found += self._rows(
                    f"{wanted}, LATERAL ({self._select} WHERE {same} OFFSET 0) AS found", "found.*"
                )
            else:
                found += self._rows(f"({self._select} JOIN {wanted} ON {same}) AS found", "*")
        return found

    def with_hashes(self, hashes: Collection[int]) -> list[TargetRow]:
        if not hashes:
            return []
        wanted = f"SELECT unnest(CAST({literal(list(hashes))} AS bigint[]))"
        condition = f"{self._is_compared} AND {row_hash(self.table.plan)} IN ({wanted})"
        return self._rows(f"({self._select} WHERE {condition}) AS found", "*")

    def hashes(self) -> Integers:
        every = f"SELECT {row_hash(self.table.plan)} FROM {self._from} WHERE {self._is_compared}"
        self.cursor.execute(f"DECLARE rowferry_rows NO SCROLL CURSOR FOR {every}".encode())
        pages = [integers(None)]
        while page := self.cursor.execute(
            f"FETCH {self.limits.target_page_rows} rowferry_rows".encode()
        ).fetchall():
            pages.append(np.array(page, np.int64).ravel())
        self.cursor.execute(b"CLOSE rowferry_rows")
        return np.concatenate(pages)

    def checksum(self) -> Checksum:
        """As the proof has it."""
        plan = self.table.proved
        [(rows, total)] = self.cursor.execute(checksum_query(plan, qualified(plan.target.name)).encode())
        return Checksum.summed(rows, int(total))

    @property
    def _from(self) -> str:
        return f"{qualified(self.table.plan.target.name)} t"

    @property
    def _is_compared(self) -> str:
        return key_sql(self.table.plan).wanted if self.table.key else "true"

    @property
    def _select(self) -> str:
        plan = self.table.plan
        texts = (printed(pair, f"t.{quote(pair.target.name)}") for pair in plan.pairs)
        return f"SELECT {ADDRESS}, {row_hash(plan)}, {', '.join(texts)} FROM {self._from}"

    def _rows(self, source: str, selected: str) -> list[TargetRow]:
        found = self.cursor.execute(f"SELECT {selected} FROM {source}".encode())
        return [TargetRow(row[0], row[1], row[2:]) for row in found.fetchall()]


def printed(pair: Pair, value: str) -> str:
    """One text for each value of the target's type."""
    target = pair.target
    if target.family is Family.DECIMAL:
        return f"CAST(trim_scale({value}) AS text)"
    if target.type in ("geometry", "geography") and pair.source.type in ("geometry", "geography"):
        return f"{target.cast.removesuffix(target.type)}ST_AsEWKT({value})"
    # A cast would add the length of the mask.
    return f"to_json({value}) #>> '{{}}'" if target.type == "inet" else f"CAST({value} AS text)"


def as_python(values: pa.Array) -> list[object]:
    """Python has no room for a seventh digit. Postgres has that in a column of its own, if at all."""
    if pa.types.is_time64(values.type):
        values = values.cast(pa.time64("us"), safe=False)
    listed: list[object] = values.to_pylist()
    return listed


def _merged(batches: Sequence[pa.RecordBatch], limits: Limits) -> Iterator[pa.RecordBatch]:
    """Each batch costs Postgres a temporary table."""
    waiting: list[pa.RecordBatch] = []
    for batch in filter(len, batches):
        if waiting and (
            batch.schema != waiting[0].schema or sum(b.nbytes for b in waiting) > limits.batch_bytes
        ):
            yield pa.concat_batches(waiting)
            waiting = []
        waiting.append(batch)
    yield pa.concat_batches(waiting)
