"""Copies of the original that tell which of its statements run, and how it ranks its rows. Pure.

A copy reports by empty result sets, whose one column is named by a statement's number. Those outlast an error and a
rollback. The answers that are compared always come from the original itself.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from table_sync.prove.answers import Answer
from table_sync.prove.effects import Inspector
from table_sync.prove.rows import Rows
from table_sync.prove.scanning import BEFORE_A_TABLE, names_in, word_at
from table_sync.prove.selects import gives_rows
from table_sync.prove.subjects import Subject
from table_sync.source.expressions import quote
from table_sync.tsql.reading import Statement, every
from table_sync.tsql.routines.traits import WRITES
from table_sync.tsql.tokens import Token

# Reported when a statement finds an error in @@ERROR.
SAW_AN_ERROR = 0
_MARK = re.compile(r"rowferry_ran_(\d+)")
_UNCOUNTED = ("block", "try", "label", "option", "declare_cursor")
# A copy's own statements change these, so it keeps what the original's would have left in them.
_KEPT = {"@@ROWCOUNT": "@rowferry_rows", "@@ERROR": "@rowferry_error"}


def mark(number: int) -> str:
    return f"SELECT 1 AS rowferry_ran_{number:d} WHERE 1 = 0;"


def number_of(rows: Rows) -> int | None:
    """Of the statement, if these rows are its mark."""
    found = _MARK.fullmatch(rows.names[0]) if len(rows.columns) == 1 else None
    return int(found[1]) if found else None


@dataclass(frozen=True)
class Outline:
    """The statements of one subject, numbered from 1."""

    subject: Subject
    inspector: Inspector

    @cached_property
    def numbers(self) -> dict[Statement, int]:
        counted = (each for each in every(self._body) if _is_counted(each))
        return {statement: number for number, statement in enumerate(counted, 1)}

    def lines_of(self, numbers: Set[int]) -> list[int]:
        return sorted({each.line for each, number in self.numbers.items() if number in numbers})

    def credited(self, ran: Set[int], answer: Answer, *, has_failed: bool) -> set[int]:
        """Of those that ran, the ones that Postgres couldn't have left out unnoticed.

        A failure hides all but the way to a raised error, and a write has to have changed something.
        """
        acts = self.subject.effects.codes[0].acts

        def shows(statement: Statement) -> bool:
            if has_failed:
                return statement in self._raising
            tables = self.inspector.set_off_by(acts[statement].writes)[0] if acts[statement].writes else ()
            return not tables or any(str(name) in answer.written for name, _ in tables)

        return {number for each, number in self.numbers.items() if number in ran and shows(each)}

    def evident(self, answer: Answer) -> set[int] | None:
        """Those that a call which didn't fail has run, if the answer alone tells it."""
        statements = [
            each for each in self.numbers if each.kind != "return" or each is not list(self.numbers)[-1]
        ]
        needing = [each for each in statements if _needs_rows(each)]
        is_straight = all(each.kind in ("select", "set", "declare", "print", *WRITES) for each in statements)
        if not is_straight or len(needing) > 1 or self.subject.kind == "trigger":
            return None
        for each in needing:
            if gives_rows(each) and sum(map(gives_rows, statements)) == 1:
                has_rows = any(rows.rows for rows in answer.sets)
            elif self.subject.effects.codes[0].acts[each].writes:
                has_rows = bool(answer.written)
            else:
                return None
            return set(self.numbers.values()) - (set() if has_rows else {self.numbers[each]})
        return set(self.numbers.values())

    def copy(self, watched: Set[int], rewritten: Mapping[Statement, str] | None = None) -> str:
        """The body, as a batch or for a trigger. A `rewritten` statement is replaced by that text."""
        return _Copy(self, watched, rewritten or {}).text()

    def spelled(self, tokens: Sequence[Token]) -> str:
        """Without comments, and with names that mean the same outside the routine's schema."""
        code, text = self.subject.effects.codes[0], self.subject.definition
        pieces = [
            _KEPT.get(each.text.upper(), each.text)
            if each.kind == "variable"
            else text[each.start : each.end]
            for each in tokens
        ]
        for parts, start, _ in names_in(tokens) if code.schema != self.inspector.schema else ():
            is_object = len(parts) == 1 and word_at(tokens, start - 1) in (*BEFORE_A_TABLE, "EXEC", "EXECUTE")
            found = self.inspector.find(parts, code.schema) if is_object else []
            if (
                found
                and found[0] in code.named
                and found != self.inspector.find(parts, self.inspector.schema)
            ):
                pieces[start] = f"{quote(found[0].schema)}.{pieces[start]}"
        gaps = ["", *(" " * (first.end < second.start) for first, second in pairwise(tokens))]
        return "".join(gap + piece for gap, piece in zip(gaps, pieces, strict=False))

    @property
    def _body(self) -> Sequence[Statement]:
        return self.subject.effects.codes[0].body

    @cached_property
    def _raising(self) -> set[Statement]:
        return set(_on_the_way_to_an_error(self._body))


class _Copy:
    def __init__(self, outline: Outline, watched: Set[int], rewritten: Mapping[Statement, str]) -> None:
        self._outline, self._watched, self._rewritten = outline, watched, rewritten
        self._code = outline.subject.effects.codes[0]
        used = {each.text.upper() for each in self._code.tokens if each.kind == "variable"}
        self._kept = {name: own for name, own in _KEPT.items() if name in used}
        self._repeats = any(each.kind in ("while", "goto") for each in every(self._code.body))

    def text(self) -> str:
        variables = [f"{_KEPT['@@ROWCOUNT']} int = @@ROWCOUNT", f"{_KEPT['@@ERROR']} int = 0"]
        variables += [f"@rowferry_ran_{number} bit" for number in sorted(self._watched)] * self._repeats
        lines = [f"DECLARE {', '.join(variables)};"]
        if (returns := self._code.routine.returns if self._code.routine else None) and returns.table:
            lines.append(f"DECLARE {returns.name} TABLE ({self._outline.spelled(returns.table)});")
        return "\n".join([*lines, *self._block(self._code.body)])

    def _block(self, statements: Sequence[Statement]) -> Iterator[str]:
        for statement in statements:
            yield from self._statement(statement)

    def _statement(self, statement: Statement) -> Iterator[str]:
        number, blocks = self._outline.numbers.get(statement), statement.blocks
        own = self._rewritten.get(statement) or self._outline.spelled(statement.tokens)
        is_watched, needs_rows = number in self._watched, _needs_rows(statement)
        if SAW_AN_ERROR in self._watched and any(each.text.upper() == "@@ERROR" for each in statement.tokens):
            yield self._report(SAW_AN_ERROR, f"{_KEPT['@@ERROR']} <> 0")
        if number and is_watched and not needs_rows:
            yield self._report(number)
        match statement.kind:
            case "block":
                yield from self._block(blocks[0])
            case "try":
                yield from ("BEGIN TRY", *self._block(blocks[0]), "END TRY BEGIN CATCH")
                yield from (*self._keep(self._kept), *self._block(blocks[1]), "END CATCH;")
            case "if":
                yield from (
                    own,
                    *self._branch(blocks[0]),
                    "ELSE",
                    *self._branch(blocks[1] if blocks[1:] else ()),
                    ";",
                )
            case "while":
                yield from (own, *self._branch(blocks[0]), ";")
            case "label":
                # A label needs a statement behind it.
                yield f"{own} SET {_KEPT['@@ROWCOUNT']} += 0;"
            case "return":
                yield "RETURN;"
            case _:
                yield f"{own};"
                counted = {"@@ROWCOUNT": _KEPT["@@ROWCOUNT"]} if is_watched and needs_rows else {}
                yield from self._keep(self._kept | counted if number or statement.kind == "option" else {})
                if number and counted:
                    yield self._report(number, f"{_KEPT['@@ROWCOUNT']} > 0")

    def _branch(self, statements: Sequence[Statement]) -> Iterator[str]:
        yield from ("BEGIN", self._cleared(), *self._block(statements), "END")

    def _cleared(self) -> str:
        """As a condition leaves them."""
        return f"SELECT {', '.join(f'{own} = 0' for own in _KEPT.values())};"

    def _keep(self, kept: Mapping[str, str]) -> list[str]:
        return [f"SELECT {', '.join(f'{own} = {name}' for name, own in kept.items())};"] if kept else []

    def _report(self, number: int, *conditions: str) -> str:
        """In a loop, only the first time."""
        flag = f"@rowferry_ran_{number}"
        tests = [*conditions, *[f"{flag} IS NULL"] * self._repeats]
        once = f"SET {flag} = 1; " * self._repeats
        return f"IF {' AND '.join(tests)} BEGIN {once}{mark(number)} END;" if tests else mark(number)


def _is_counted(statement: Statement) -> bool:
    if statement.kind == "declare":
        return any(each.value for each in statement.declared)
    return statement.kind not in _UNCOUNTED


def _needs_rows(statement: Statement) -> bool:
    """Without a row it does what leaving it out would do."""
    return statement.kind in WRITES or (
        statement.kind == "select" and any(each.word in ("FROM", "WHERE") for each in statement.tokens)
    )


def _on_the_way_to_an_error(statements: Sequence[Statement]) -> Iterator[Statement]:
    """Those of a CATCH, and those that can't run without a RAISERROR or a THROW running too."""

    def holds(*kinds: str) -> Callable[[Statement], bool]:
        return lambda statement: any(each.kind in kinds for each in every([statement]))

    flat = [each for statement in statements for each in _unwrapped(statement)]
    for place, statement in enumerate(flat):
        if statement.kind in ("raiserror", "throw"):
            leaving = (p for p in range(place) if holds("return", "goto", "label")(flat[p]))
            yield from every(flat[max(leaving, default=-1) + 1 :])
        elif statement.kind == "goto" or (
            statement.kind in ("if", "while") and holds("raiserror", "throw")(statement)
        ):
            yield statement
        if statement.kind == "try":
            yield from every(statement.blocks[1])
        for block in statement.blocks:
            yield from _on_the_way_to_an_error(block)


def _unwrapped(statement: Statement) -> Iterator[Statement]:
    if statement.kind != "block":
        yield statement
    for each in statement.blocks[0] if statement.kind == "block" else ():
        yield from _unwrapped(each)
