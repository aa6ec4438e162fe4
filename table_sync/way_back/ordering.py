"""Puts edits in an order in which SQL Server's unique indexes and foreign keys hold after every statement.

Rows that wait for each other go into one statement, or are written in two steps: first with a NULL in place of a
reference, or with a spare in place of a unique value. Only where none of that helps is a foreign key switched off,
since switching it on again reads the whole table.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import NamedTuple, TypeVar

from table_sync.model.columns import SourceColumn, TableName
from table_sync.model.design import Design, ForeignKey, Index
from table_sync.model.groups import groups_of
from table_sync.way_back.findings import Edit
from table_sync.way_back.tables import Table, Values

# SQL Server's limit for one INSERT … VALUES.
_MOST_INSERTED_AT_ONCE = 1000
_ROWS_AT_ONCE = 500
_DELETE, _UPDATE, _INSERT = range(3)

Node = TypeVar("Node", bound=Hashable)


class Link(NamedTuple):
    child: TableName
    key: ForeignKey


class Step(NamedTuple):
    """Edits of one kind to one table, for one statement."""

    edits: Sequence[Edit]
    # They hold only all together.
    is_knot: bool = False


class Order(NamedTuple):
    steps: list[Step]
    switched_off: list[Link]


class Questions(NamedTuple):
    """What only the server can tell."""

    # Which of the rows a filtered index has.
    in_index: Callable[[Table, Index, Sequence[Values]], Sequence[bool]]
    # Up to so many values that no row has in the column, and that aren't among those given.
    spares: Callable[[Table, SourceColumn, int, set[object]], Sequence[object]]


class _Need(NamedTuple):
    first: Edit
    then: Edit
    # None between the two steps of one row.
    cause: Link | Index | None


def in_order(edits: Sequence[Edit], design: Design, questions: Questions) -> Order:
    ordering = _Ordering(list(edits), design, questions)
    needs = ordering.needs()
    if tangled := _tangled(needs):
        ordering.loosen(tangled)
        needs = ordering.needs()
    if tangled := _tangled(needs):
        ordering.switched_off |= dict.fromkeys(need.cause for need in tangled if isinstance(need.cause, Link))
        needs = ordering.needs()
    # What is still tangled are updates that swap unique values, which the server checks at a statement's end.
    return Order(list(ordering.steps(needs)), list(ordering.switched_off))


def links_of(design: Design) -> list[Link]:
    """Those that are in force."""
    return [
        Link(table.name, key) for table in design.tables for key in table.foreign_keys if not key.is_disabled
    ]


@dataclass
class _Ordering:
    edits: list[Edit]
    design: Design
    questions: Questions
    switched_off: dict[Link, None] = field(default_factory=dict)
    halves: list[_Need] = field(default_factory=list)

    def needs(self) -> list[_Need]:
        by_table: dict[TableName | None, list[Edit]] = defaultdict(list)
        for edit in self.edits:
            by_table[edit.table.name].append(edit)
        needs = list(self.halves)
        for edits in list(by_table.values()):
            table = edits[0].table
            key = [Index("", table.key, (), is_unique=True)] if table.key else []
            unique = [each for each in table.design.indexes if each.is_unique and each.columns != table.key]
            needs += (need for index in (*key, *unique) for need in self._for_index(index, edits))
        for link in links_of(self.design):
            if link not in self.switched_off and by_table[link.key.parent]:
                needs += self._for_link(link, by_table[link.key.parent], by_table[link.child])
        return needs

    def loosen(self, tangled: Iterable[_Need]) -> None:
        passing: dict[Edit, dict[int, object]] = defaultdict(dict)
        parked: dict[tuple[Table, SourceColumn], dict[Edit, None]] = defaultdict(dict)
        for first, then, cause in tangled:
            if isinstance(cause, Index) and (column := self._parkable(first.table, cause)):
                parked[first.table, column][first] = None
            elif isinstance(cause, Link):
                for edit in (each for each in (first, then) if each.table.name == cause.child):
                    if (column := self._nullable(edit.table, cause.key)) and _changes(
                        edit, cause.key.columns
                    ):
                        passing[edit][edit.table.places[column.name]] = None
        for (table, column), edits in parked.items():
            place = table.places[column.name]
            coming = {table.compared(e.new, [column.name]) for e in self.edits if e.table is table and e.new}
            spares = self.questions.spares(table, column, len(edits), set(coming))
            for edit, spare in zip(edits, spares, strict=False):
                passing[edit][place] = spare
        self.edits = [edit for edit in self.edits if edit not in passing]
        for edit, values in passing.items():
            between = tuple(
                values.get(place, value) for place, value in enumerate(edit.old or edit.new or ())
            )
            first, then = replace(edit, new=between), replace(edit, old=between, carried={})
            # The first step may be all that an update had to do.
            self.edits += [first] if between == edit.new else [first, then]
            self.halves += [] if between == edit.new else [_Need(first, then, None)]

    def steps(self, needs: Sequence[_Need]) -> Iterator[Step]:
        waits_for: dict[Edit, list[Edit]] = defaultdict(list)
        for need in needs:
            waits_for[need.then].append(need.first)
        levels: dict[Edit, int] = {}
        knots = []
        for knot in _components(waits_for):
            level = max(
                (levels.get(other, -1) + 1 for edit in knot for other in waits_for.get(edit, ())), default=0
            )
            levels |= dict.fromkeys(knot, level)
            knots += [knot] if len(knot) > 1 else []
        # For the foreign keys whose values aren't known, as of a skipped column.
        parents = {
            each.name: [key.parent for key in each.foreign_keys if key.parent] for each in self.design.tables
        }
        depths = {name: depth for depth, names in enumerate(_components(parents)) for name in names}

        def turn(edit: Edit) -> tuple[int, ...]:
            depth = depths.get(edit.table.name, 0)
            return (
                levels.get(edit, 0),
                _kind(edit),
                -depth if edit.new is None else depth,
                edit.table.worker.id,
            )

        def shape(edit: Edit) -> tuple[tuple[int, ...], tuple[str, ...], int]:
            columns = edit.columns if _kind(edit) == _UPDATE else tuple(edit.carried)
            twins = 0 if not edit.has_twins else edit.mark if edit.new is None else id(edit)
            return turn(edit), columns, twins

        knotted = {edit for knot in knots for edit in knot}
        steps = [Step(knot, is_knot=True) for knot in knots]
        for _, group in groupby(
            sorted((each for each in self.edits if each not in knotted), key=shape), shape
        ):
            alike = list(group)
            steps += map(Step, groups_of(alike, _ROWS_AT_ONCE))
        return iter(sorted(steps, key=lambda step: turn(step.edits[0])))

    def _for_index(self, index: Index, edits: Sequence[Edit]) -> Iterator[_Need]:
        """A unique value is given up before it is taken."""
        olds, news = (self._indexed(index, edits, side) for side in ("old", "new"))
        given_up: dict[Values, list[Edit]] = defaultdict(list)
        taken: dict[Values, list[Edit]] = defaultdict(list)
        for edit in edits:
            if (old := olds.get(edit)) != (new := news.get(edit)):
                given_up[old or ()].append(edit)
                taken[new or ()].append(edit)
        # A spare is taken first, and given up by the same row.
        second_steps = {need.first: need.then for need in self.halves}
        for value, (then, *others) in taken.items():
            if (
                value
                and not others
                and len(given_up[value]) == 1
                and second_steps.get(then) not in given_up[value]
            ):
                yield _Need(given_up[value][0], then, index)

    def _indexed(self, index: Index, edits: Sequence[Edit], side: str) -> dict[Edit, Values | None]:
        rows = {edit: row for edit in edits if (row := getattr(edit, side))}
        if index.is_filtered and rows:
            are_in = self.questions.in_index(edits[0].table, index, list(rows.values()))
            rows = {edit: row for (edit, row), is_in in zip(rows.items(), are_in, strict=True) if is_in}
        return {edit: edit.table.compared(row, index.columns) for edit, row in rows.items()}

    def _for_link(self, link: Link, parents: Sequence[Edit], children: Sequence[Edit]) -> Iterator[_Need]:
        """A parent comes before the rows that refer to it, and goes after them."""
        going: dict[Values, Edit] = {}
        coming: dict[Values, Edit] = {}
        for edit in parents:
            old, new = _references(edit, link.key.parent_columns)
            going |= {old: edit} if old else {}
            coming |= {new: edit} if new else {}
        if going.keys() & coming.keys():
            # A value passes from one parent to another, perhaps under children that stay as they are.
            self.switched_off[link] = None
            return
        for edit in children:
            old, new = _references(edit, link.key.columns)
            if new and coming.get(new, edit) is not edit:
                yield _Need(coming[new], edit, link)
            if old and going.get(old, edit) is not edit:
                yield _Need(edit, going[old], link)

    def _nullable(self, table: Table, key: ForeignKey) -> SourceColumn | None:
        unique = {name for index in table.design.indexes if index.is_unique for name in index.columns}
        return next(
            (each for each in _free(table, key.columns) if each.nullable and each.name not in unique), None
        )

    def _parkable(self, table: Table, index: Index) -> SourceColumn | None:
        linked = {name for key in table.design.foreign_keys for name in key.columns}
        referring = (link.key for link in links_of(self.design) if link.key.parent == table.name)
        linked |= {name for key in referring for name in key.parent_columns}
        return next((each for each in _free(table, index.columns) if each.name not in linked), None)


def _free(table: Table, names: Iterable[str]) -> Iterator[SourceColumn]:
    """Those that can hold another value for a moment. Without a key, the row would not be found again."""
    checks = " ".join(
        each.definition or "" for each in table.design.checks if not each.is_disabled
    ).casefold()
    for name in names if table.key else ():
        if name in table.places and name not in table.key and name.casefold() not in checks:
            column = table.columns[table.places[name]]
            if table.is_writable(column) and not column.is_identity:
                yield column


def _kind(edit: Edit) -> int:
    return _DELETE if edit.new is None else _INSERT if edit.old is None else _UPDATE


def _references(edit: Edit, names: Sequence[str]) -> tuple[Values | None, Values | None]:
    """The value that the edit ends in those columns, and the one that it begins. One with a NULL refers to nothing."""
    old, new = (row and edit.table.compared(row, names) for row in (edit.old, edit.new))
    if old == new:
        return None, None
    return (old if old and None not in old else None), (new if new and None not in new else None)


def _changes(edit: Edit, names: Sequence[str]) -> bool:
    return any(_references(edit, names))


def _tangled(needs: Sequence[_Need]) -> list[_Need]:
    """Those that lie on a circle, unless one INSERT or one DELETE meets them all."""
    waits_for: dict[Edit, list[Edit]] = defaultdict(list)
    for need in needs:
        waits_for[need.then].append(need.first)
    knots: dict[Edit, int] = {}
    for number, knot in enumerate(_components(waits_for)):
        shapes = {(edit.table, _kind(edit), tuple(edit.carried)) for edit in knot}
        if len(shapes) > 1 or _kind(knot[0]) == _UPDATE or len(knot) > _MOST_INSERTED_AT_ONCE:
            knots |= dict.fromkeys(knot, number)
    return [need for need in needs if need.first in knots and knots[need.first] == knots.get(need.then)]


def _components(waits_for: Mapping[Node, Sequence[Node]]) -> Iterator[list[Node]]:
    """The groups that wait for each other, each after all that it waits for. Tarjan's way, without recursion."""
    numbers: dict[Node, int] = {}
    lowest: dict[Node, int] = {}
    waiting: list[Node] = []
    for start in waits_for:
        path = [] if start in numbers else [(start, iter(waits_for[start]))]
        while path:
            node, others = path[-1]
            if node not in numbers:
                numbers[node] = lowest[node] = len(numbers)
                waiting.append(node)
            for other in others:
                if other not in numbers:
                    path.append((other, iter(waits_for.get(other, ()))))
                    break
                lowest[node] = min(lowest[node], lowest.get(other, lowest[node]))
            else:
                path.pop()
                if lowest[node] < numbers[node]:
                    lowest[path[-1][0]] = min(lowest[path[-1][0]], lowest[node])
                    continue
                group = []
                while node in lowest:
                    group.append(waiting.pop())
                    del lowest[group[-1]]
                yield group
