"""The T-SQL of a write-back. Every statement checks that it did just what was meant. Pure."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from table_sync.model.columns import TableName
from table_sync.model.design import Design
from table_sync.model.groups import groups_of
from table_sync.model.keys import Span
from table_sync.source.expressions import column_reference, quote, table_reference
from table_sync.way_back.findings import Edit, Findings
from table_sync.way_back.literals import UNSAFE, column_literal, key_literals, value_literal, values_list
from table_sync.way_back.ordering import Link, Order, Step, links_of
from table_sync.way_back.periods import Pause
from table_sync.way_back.tables import Table

_KEYS_AT_ONCE = 1000
# A statement's text stays below about this, unless one row is longer.
_CHARACTERS_AT_ONCE = 2_000_000
_LONGEST_MESSAGE = 1000


class Batch(NamedTuple):
    text: str
    # What it writes, if rows.
    step: Step | None = None


def throw(condition: str, message: str) -> str:
    """THROW takes only a plain string, in which % is special."""
    plain = UNSAFE.sub("?", message)[:_LONGEST_MESSAGE].replace("%", "%%").replace("'", "''")
    return f"IF {condition} THROW 50000, N'{plain}', 1;"


def row_batches(
    found: Sequence[Findings], order: Order, design: Design, pauses: Sequence[Pause]
) -> list[Batch]:
    """For one transaction. What is switched off is switched on again within it, so a rollback undoes that too."""
    written = {each.table.name for each in found if each.edits}
    triggers = [
        f"TRIGGER {table_reference(each.name)} ON {table_reference(each.table)};"
        for each in design.routines
        if each.kind == "trigger" and each.table in written and each.table and not each.is_disabled
    ]
    links = [link for link in links_of(design) if link not in order.switched_off]
    opening = [
        *(guard for each in found for guard in _as_read(each)),
        "\n".join(f"DISABLE {each}" for each in triggers),
        "\n".join(
            _altering(link.child, f"NOCHECK CONSTRAINT {quote(link.key.name)}") for link in order.switched_off
        ),
        *(statement for pause in pauses for statement in pause.ending),
    ]
    closing = [
        *(statement for pause in pauses for statement in pause.resuming),
        "\n".join(map(_switching_on, order.switched_off)),
        "\n".join(f"ENABLE {each}" for each in triggers),
        *(guard for each in found for guard in _within_filter(each)),
    ]
    return [
        *(Batch(text) for text in opening if text),
        *(batch for step in order.steps for batch in step_batches(step, links)),
        *(Batch(text) for text in closing if text),
    ]


def step_batches(step: Step, links: Collection[Link]) -> Iterator[Batch]:
    edits = step.edits
    write = _delete if edits[0].new is None else _insert if edits[0].old is None else _update
    text = "\n".join([*_without_cascades(edits, links), write(edits)])
    if len(text) <= _CHARACTERS_AT_ONCE or len(edits) == 1 or step.is_knot:
        yield Batch(text, step)
        return
    for half in (edits[: len(edits) // 2], edits[len(edits) // 2 :]):
        yield from step_batches(Step(half), links)


def _as_read(findings: Findings) -> Iterator[str]:
    """Locks the rows, and the gaps for new ones, and makes sure that nobody has written to them since the look."""
    table = findings.table
    source = _source(table, " WITH (UPDLOCK, HOLDLOCK)")
    sums = f"SELECT COUNT_BIG(*) AS n, COALESCE(SUM(CAST({table.selection.mark()[0]} AS decimal(38,0))), 0) AS total"
    message = (
        f"Rows of {table.name} are no longer as they were read. They were written to, or this has run before"
    )

    def guard(rows: str, count: int, total: int) -> str:
        return throw(
            f"NOT EXISTS (SELECT 1 FROM ({sums} FROM {rows}) AS s WHERE n = {count} AND total = {total})",
            message,
        )

    if findings.whole and findings.edits:
        yield guard(f"{source} WHERE {_filter(table)}", *findings.whole)
        return
    # A row that is deleted and inserted anew counts once, as it was.
    by_key = {edit.key: edit for edit in sorted(findings.edits, key=lambda edit: edit.old is not None)}
    for group in groups_of(list(by_key.values()), _KEYS_AT_ONCE):
        marks = [edit.mark for edit in group if edit.old is not None]
        yield guard(f"{source} {_joined(group)}", len(marks), sum(marks))


def _within_filter(findings: Findings) -> Iterator[str]:
    table = findings.table
    if findings.whole and findings.edits and table.selection.row_filter:
        rows = findings.whole[0] + sum((edit.old is None) - (edit.new is None) for edit in findings.edits)
        yield throw(
            f"(SELECT COUNT_BIG(*) FROM {table.selection.plain_source} WHERE {_filter(table)}) <> {rows}",
            f"A row of {table.name} lies outside its worker's filter. The table has no key, so the row could not "
            "be found again, and would be written twice",
        )


def _without_cascades(edits: Sequence[Edit], links: Collection[Link]) -> Iterator[str]:
    """Postgres's own cascades come earlier, as edits. So a row that the server would cascade into is not Postgres's."""
    table = edits[0].table
    for child, key in links:
        if key.parent != table.name or child == table.name:
            continue
        ending = [
            edit
            for edit in edits
            if edit.old
            and (key.on_update if edit.new else key.on_delete) != "NO ACTION"
            and (
                not edit.new
                or table.compared(edit.old, key.parent_columns)
                != table.compared(edit.new, key.parent_columns)
            )
        ]
        if ending and not ending[0].has_twins:
            pairs = zip(key.columns, key.parent_columns, strict=True)
            same = " AND ".join(f"c.{quote(own)} = t.{quote(theirs)}" for own, theirs in pairs)
            rows = f"{_source(table)} {_joined(ending)} JOIN {table_reference(child)} AS c ON {same}"
            yield throw(
                f"EXISTS (SELECT 1 FROM {rows})",
                f"Rows of {child} still refer to the row, and the foreign key {key.name} would delete or change them, "
                "which Postgres did not. Delete or change them in SQL Server",
            )


def _delete(edits: Sequence[Edit]) -> str:
    table = edits[0].table
    if edits[0].has_twins:
        return _counted(f"DELETE TOP ({len(edits)}) t FROM {_twins(edits[0])}", edits)
    return _counted(f"DELETE t FROM {_source(table)} {_joined(edits)}{_where(table)}", edits)


def _update(edits: Sequence[Edit]) -> str:
    table, own = edits[0].table, [edit.columns for edit in edits]
    names = list(dict.fromkeys(name for columns in own for name in columns))
    if edits[0].has_twins:
        values = ", ".join(f"{quote(name)} = {_literal(edits[0], name)}" for name in names)
        return _counted(f"UPDATE TOP (1) t SET {values} FROM {_twins(edits[0])}", edits)
    assignments, cells = [], dict[str, list[str]]()
    for place, name in enumerate(names):
        are_set = [name in columns for columns in own]
        nothing = value_literal(None, table.plan.source.column(name))
        cells[f"c{place}"] = [
            _literal(e, name) if is_set else nothing for e, is_set in zip(edits, are_set, strict=True)
        ]
        if all(are_set):
            assignments.append(f"{quote(name)} = v.c{place}")
        else:
            cells[f"sets{place}"] = [str(int(is_set)) for is_set in are_set]
            assignments.append(
                f"{quote(name)} = CASE WHEN v.sets{place} = 1 THEN v.c{place} ELSE t.{quote(name)} END"
            )
    rows = f"{_source(table)} {_joined(edits, cells)}{_where(table)}"
    return _counted(f"UPDATE t SET {', '.join(assignments)}\nFROM {rows}", edits)


def _insert(edits: Sequence[Edit]) -> str:
    table, name = edits[0].table, table_reference(edits[0].table.name)
    columns = [each for each in table.columns if table.is_writable(each) and not each.part]
    names = list(dict.fromkeys([*(each.name for each in columns), *edits[0].carried]))
    rows = values_list([[_literal(edit, each) for each in names] for edit in edits])
    insert = _counted(f"INSERT INTO {name} ({', '.join(map(quote, names))}) {rows}", edits)
    if any(each.is_identity for each in columns):
        return f"SET IDENTITY_INSERT {name} ON;\n{insert}\nSET IDENTITY_INSERT {name} OFF;"
    return insert


def _literal(edit: Edit, name: str) -> str:
    assert edit.new is not None
    return edit.carried.get(name) or column_literal(edit.table, edit.new, name)


def _counted(statement: str, edits: Sequence[Edit]) -> str:
    """IGNORE_DUP_KEY and a security policy leave rows out without an error."""
    message = f"The statement wrote another number of rows of {edits[0].table.name} than it was given"
    return f"{statement};\n{throw(f'@@ROWCOUNT <> {len(edits)}', message)}"


def _source(table: Table, hints: str = "") -> str:
    plain = table.selection.plain_source
    return plain + hints + (table.selection.source.removeprefix(plain) if hints or not table.key else "")


def _joined(edits: Sequence[Edit], cells: dict[str, list[str]] | None = None) -> str:
    """Joins `t` to the edits, as `v`. `cells` are further columns of that."""
    table, cells = edits[0].table, cells or {}
    key = table.selection.key
    own = [column_reference(column) for column in key] or table.selection.mark()
    rows = [
        [*key_literals(edit.key, key), *(column[place] for column in cells.values())]
        for place, edit in enumerate(edits)
    ]
    names = [f"k{place}" for place in range(len(own))]
    same = " AND ".join(f"{theirs} = v.{name}" for theirs, name in zip(own, names, strict=True))
    return f"JOIN ({values_list(rows)}\n) AS v ({', '.join([*names, *cells])}) ON {same}"


def _twins(edit: Edit) -> str:
    return f"{_source(edit.table)} WHERE {edit.table.selection.mark()[0]} = {edit.mark} AND {_filter(edit.table)}"


def _where(table: Table) -> str:
    """A key finds a row also outside the filter. A digest must not."""
    return f" WHERE {_filter(table)}" if table.selection.row_filter and not table.key else ""


def _filter(table: Table) -> str:
    return table.selection.within(Span()).text


def _altering(table: TableName, change: str) -> str:
    return f"ALTER TABLE {table_reference(table)} {change};"


def _switching_on(link: Link) -> str:
    """WITH CHECK makes the server trust the key again."""
    return _altering(
        link.child, f"{'WITH CHECK ' * link.key.is_trusted}CHECK CONSTRAINT {quote(link.key.name)}"
    )
