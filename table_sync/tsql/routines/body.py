"""Writes a routine's statements. What can't be translated is noted, and stands as marked T-SQL in the draft."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from table_sync.tsql.queries import expressions_in
from table_sync.tsql.reading import Statement, every
from table_sync.tsql.routines import refusing
from table_sync.tsql.routines.flow import is_within
from table_sync.tsql.routines.frame import Frame
from table_sync.tsql.routines.layout import block, by_hand, commented
from table_sync.tsql.routines.raising import ERROR_FUNCTIONS, Caught, caught_at, raised
from table_sync.tsql.routines.results import counter
from table_sync.tsql.routines.statements import Statements, is_dropping_test
from table_sync.tsql.routines.traits import mentions, name_in
from table_sync.tsql.routines.undoing import Undoing
from table_sync.tsql.scope import fresh_name
from table_sync.tsql.spelling import all_of, bare, comment_lines, indented, name, string
from table_sync.tsql.surroundings import Untranslatable
from table_sync.tsql.syntax import bounded_depth
from table_sync.tsql.typed import INT, Value

_STATEMENT_ERRORS = (
    "integrity_constraint_violation OR division_by_zero OR numeric_value_out_of_range\n"
    "    OR string_data_right_truncation OR cardinality_violation"
)
_SPARED = "In Postgres, a later ROLLBACK would take back this table variable's rows, cursor or result too."
_ENDED_IN_TRIGGER = "The transaction ended in the trigger. The batch has been aborted."


@dataclass
class _Transaction:
    """Statements in a block that a ROLLBACK leaves by an exception of its own, whose handler does what follows it."""

    statements: Sequence[Statement]
    rollbacks: list[Statement]
    handlers: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Around:
    # By their names in the source: the labels whose blocks are open.
    labels: dict[str, str] = field(default_factory=dict)
    transactions: tuple[_Transaction, ...] = ()
    # In a TRY that has to keep what it did: the handler that each statement gets for itself.
    guard: Sequence[str] = ()
    # In a CATCH: its error, and whether a bare RAISE would raise that.
    caught: Caught | None = None
    is_in_handler: bool = False
    tries: int = 0


class Body:
    def __init__(self, frame: Frame, statements: Statements, undoing: Undoing) -> None:
        self._frame, self._flow, self._statements, self._undoing = frame, frame.flow, statements, undoing
        self._around = _Around()
        self._labels: set[str] = set()

    def lines(self) -> list[str]:
        lines = self._list(self._frame.text.body)
        lasts = (each for each in self._undoing.last_depths if each.kind != "return")
        return lines + self._still_open() * any(map(self._undoing.may_stay_open, lasts))

    def _list(self, statements: Sequence[Statement]) -> list[str]:
        flat = self._undoing.flat(statements)
        skipped = [each for each in statements if each not in flat]
        return [line for each in skipped for line in commented(each.comments)] + self._labelled(flat)

    def _labelled(self, flat: Sequence[Statement]) -> list[str]:
        """A GOTO leaves a block that ends at its label."""
        inner = {each for place in range(len(flat)) for each in self._transaction_at(flat, place).statements}
        places = [place for place, each in enumerate(flat) if each.kind == "label" and each not in inner]
        if not places:
            return self._in_turn(flat)
        label = flat[places[-1]]
        own = name(fresh_name(label.tokens[0].text, self._labels))
        with self._within(labels={**self._around.labels, name_in(label): own}):
            before = self._labelled(flat[: places[-1]])
        after = self._in_turn(flat[places[-1] + 1 :])
        return [f"<<{own}>>", *block("BEGIN", before, "END;"), *commented(label.comments), *after]

    def _in_turn(self, flat: Sequence[Statement]) -> list[str]:
        lines: list[str] = []
        place = 0
        while place < len(flat):
            statement, transaction = flat[place], self._transaction_at(flat, place)
            if size := self._guarded_together(flat, place):
                with self._within(guard=()):
                    together = self._labelled(flat[place : place + size])
                lines, place = [*lines, *self._guarded(together)], place + size
                continue
            lines += self._one(statement)
            place += 1 + len(transaction.statements)
            lines += self._transaction(transaction) if transaction.statements else []
            if outer := next(
                (each for each in self._around.transactions if statement in each.rollbacks), None
            ):
                return lines + self._attempt(statement, partial(self._leave, outer, statement, flat[place:]))
        return lines

    def _one(self, statement: Statement) -> list[str]:
        lines = self._attempt(statement, lambda: self._translated(statement))
        lines = [*commented(statement.comments), *lines]
        return ["", *lines, ""] if statement.blocks or any("\n" in line for line in lines) else lines

    def _attempt(self, statement: Statement, translate: Callable[[], list[str]]) -> list[str]:
        try:
            with bounded_depth():
                return translate()
        except Untranslatable as error:
            self._frame.problems.append(error.at(statement.line))
            return by_hand(error, statement.text)

    def _translated(self, statement: Statement) -> list[str]:
        undoing, guard = self._undoing, self._around.guard
        refusing.require_known_state(self._frame, undoing, statement)
        if guard and not (statement.blocks and any(map(undoing.leaves_a_trace, every([statement])))):
            refusing.require_whole_call(self._frame, undoing, statement)
            with self._within(guard=()):
                lines = self._translated(statement)
            running_inside = (each for each in every([statement]) if each in self._flow.next)
            return self._guarded(lines) if any(map(self._flow.can_fail, running_inside)) else lines
        match statement.kind:
            case "if":
                return [] if is_dropping_test(statement) else self._if(statement)
            case "while":
                return self._while(statement)
            case "try":
                return self._try(statement)
            case "goto":
                if name_in(statement) not in self._around.labels:
                    raise Untranslatable(
                        "rowferry translates GOTO only forwards, and not into a block or a transaction."
                    )
                lines = [f"EXIT {self._around.labels[name_in(statement)]};"]
            case "throw" if not statement.trees and self._around.caught:
                lines = ["RAISE;" if self._around.is_in_handler else self._around.caught.raised_again]
            case "begin_transaction" | "commit" | "rollback" | "save":
                lines = self._of_a_transaction(statement)
            case _:
                lines = self._still_open() * undoing.may_stay_open(statement) * (statement.kind == "return")
                lines += self._statements.translated(statement)
                refusing.require_whole_call(self._frame, undoing, statement)
                refusing.require_no_going_on(self._frame, undoing, statement)
        return self._with_error(statement, lines)

    def _if(self, statement: Statement) -> list[str]:
        before, tests = self._tested(statement)
        branches = [
            [
                *self._cleared(statement, branch),
                *self._list(statement.blocks[branch] if branch < len(statement.blocks) else []),
            ]
            for branch in (0, 1)
        ]
        head = all_of("IF", tests)
        lines = [*before, *block(head + (" THEN" if "\n" not in head else "\nTHEN"), branches[0])]
        otherwise = [line for line in branches[1] if line]
        is_chain = (
            otherwise[:1]
            and otherwise[0].startswith("IF ")
            and otherwise.index("END IF;") == len(otherwise) - 1
        )
        if is_chain:
            return [*lines, f"ELS{otherwise[0]}", *otherwise[1:]]
        return [*lines, *(block("ELSE", branches[1]) if otherwise else []), "END IF;"]

    def _while(self, statement: Statement) -> list[str]:
        before, tests = self._tested(statement)
        body = [*self._cleared(statement, 0), *self._list(statement.blocks[0])]
        if before:
            lines = block(
                "LOOP", [*before, f"EXIT WHEN ({bare(' AND '.join(tests))}) IS NOT TRUE;", *body], "END LOOP;"
            )
        else:
            lines = block(all_of("WHILE", tests) + " LOOP", body, "END LOOP;")
        return lines + self._cleared(statement, 1)

    def _tested(self, statement: Statement) -> tuple[list[str], list[str]]:
        """What has to run before its condition, and that condition."""
        frame, scope = self._frame, self._frame.scope()
        try:
            tests = expressions_in(scope).conditions(statement.trees[0])
        except Untranslatable as error:
            frame.problems.append(error.at(statement.line))
            return by_hand(error, statement.text[: statement.tokens[-1].end - statement.start]), ["NULL"]
        locks = frame.finish(statement, scope, tests)[: -len(tests)]
        if not (self._around.guard and self._flow.can_fail(statement)):
            # PL/pgSQL would take the THEN of a CASE for the end of the condition.
            return locks, [f"({test}) IS TRUE" if "CASE" in test else test for test in tests]
        holds = frame.hidden("holds", "boolean")
        return self._guarded([*locks, f"{holds} := {bare(' AND '.join(tests))};"]), [holds]

    def _cleared(self, test: Statement, branch: int) -> list[str]:
        """A test leaves @@ERROR and @@ROWCOUNT at 0."""
        step, variables = self._flow.next[test][branch], self._frame.variables
        return [
            f"{variables[own].sql} := 0;" for own in ("@@error", "@@rowcount") if step and mentions(step, own)
        ]

    def _try(self, statement: Statement) -> list[str]:
        frame, undoing, around = self._frame, self._undoing, self._around
        tried, catching = statement.blocks
        entry = self._flow.catch_entries[statement]
        is_doomed = undoing.is_trigger or (
            undoing.aborts_on_error and any(max(undoing.depths[each], default=0) for each in every(tried))
        )
        if is_doomed and not (
            self._flow.always_fails(entry) or (undoing.rollback_of(statement) and not undoing.is_trigger)
        ):
            raise Untranslatable(
                "An error dooms the transaction here, and the CATCH goes on without ending it."
            )
        is_one_block = undoing.fits_one_block(statement)
        rollback = undoing.rollback_of(statement)
        openers = undoing.openers(rollback) if rollback and not is_one_block else []
        if any(
            is_within(each, tried) and self._flow.places[each].catcher is not statement for each in openers
        ):
            raise Untranslatable("Its CATCH rolls back a transaction that an inner TRY begins.")
        is_asked = any(mentions(each, *ERROR_FUNCTIONS, "@@error") for each in every(catching))
        has_moved = any(
            is_within(each, catching) for outer in around.transactions for each in outer.rollbacks
        )
        caught = caught_at(frame, around.tries) if is_asked or has_moved or not is_one_block else None
        label = name(fresh_name("tried", self._labels)) if not is_one_block else ""
        passed = any(is_within(each, tried) for outer in around.transactions for each in outer.rollbacks)
        handler = [*["WHEN SQLSTATE 'RF000' THEN", "    RAISE;"] * passed, "WHEN OTHERS THEN"]
        guard = () if is_one_block or caught is None else [caught.capture, f"EXIT {label};"]
        with self._within(guard=guard, tries=around.tries + 1):
            body = self._list(tried)
        with self._catching(statement, caught, is_in_handler=is_one_block and not has_moved):
            rest = [*self._first_of_catch(statement, caught), *self._list(catching)]
        if caught and not is_one_block:
            lines = [f"{caught.code} := NULL;", f"<<{label}>>", *block("BEGIN", body, "END;")]
            return lines + block(f"IF {caught.code} IS NOT NULL THEN", rest, "END IF;")
        head = "EXCEPTION " + "\n".join(handler)
        return block("BEGIN", body) + block(head, [*([caught.capture] if caught else []), *rest], "END;")

    @contextmanager
    def _catching(self, tried: Statement, caught: Caught | None, *, is_in_handler: bool) -> Iterator[None]:
        variables = self._frame.variables
        provided = dict(caught.functions) if caught else {}
        if "xact_state()" in variables and self._undoing.aborts_on_error:
            provided["xact_state()"] = Value(f"(-least({variables['@@trancount'].sql}, 1))", INT)
        elif any(
            mentions(each, "xact_state") and not _is_against_zero(each) for each in every(tried.blocks[1])
        ):
            raise Untranslatable("Whether XACT_STATE() is 1 or -1 in a CATCH depends on the kind of error.")
        before = {own: variables.get(own) for own in provided}
        variables.update(provided)
        try:
            unnamed = Caught("", "", "")
            with self._within(
                caught=caught or unnamed, is_in_handler=is_in_handler, tries=self._around.tries + 1
            ):
                yield
        finally:
            for own, value in before.items():
                variables.pop(own) if value is None else variables.update({own: value})

    def _first_of_catch(self, tried: Statement, caught: Caught | None) -> list[str]:
        entry, variables = self._flow.catch_entries[tried], self._frame.variables
        values = {"@@rowcount": "0", "@@error": caught.functions["error_number()"].sql if caught else "0"}
        return [
            f"{variables[own].sql} := {value};"
            for own, value in values.items()
            if entry and mentions(entry, own)
        ]

    def _guarded(self, lines: list[str]) -> list[str]:
        return [
            "",
            *block("BEGIN", lines),
            *block("EXCEPTION WHEN OTHERS THEN", self._around.guard, "END;"),
            "",
        ]

    def _guarded_together(self, flat: Sequence[Statement], place: int) -> int:
        """How many statements from here on are a transaction that its CATCH rolls back, and so fail as one."""
        first, undoing = flat[place], self._undoing
        tried = self._flow.places[first].catcher
        if not (
            self._around.guard and first.kind == "begin_transaction" and tried and 0 in undoing.depths[first]
        ):
            return 0
        rollback = undoing.rollback_of(tried)
        if rollback is None or not undoing.is_undone_by_its_try(rollback):
            return 0
        rest = list(flat[place:])
        size = next((n for n, each in enumerate(rest) if n and undoing.depths.get(each) == {0}), len(rest))
        together, entry = rest[:size], self._flow.catch_entries[tried]
        inside = [each for each in every(together) if each in self._flow.next and each is not first]
        after = self._flow.after[together[-1]]
        is_closed = (
            after is None
            or not is_within(after, tried.blocks[0])
            or max(undoing.depths[after], default=0) == 0
        )
        if not is_closed or any(self._flow.can_fail(each) and 0 in undoing.depths[each] for each in inside):
            self._frame.problems.append(
                Untranslatable("It isn't clear where this transaction ends.").at(first.line)
            )
        if (spared := undoing.spared_among(together, entry)) is not None:
            self._frame.problems.append(Untranslatable(_SPARED).at(spared.line))
        return size

    def _transaction_at(self, flat: Sequence[Statement], place: int) -> _Transaction:
        opener, undoing, rest = flat[place], self._undoing, flat[place + 1 :]
        if opener.kind not in ("begin_transaction", "save"):
            return _Transaction((), [])
        rollbacks = [
            each
            for each in self._flow.of_kind("rollback")
            if is_within(each, rest) and self._has_to_undo(each) and undoing.openers(each) == [opener]
        ]
        size = max(
            (n for n, each in enumerate(rest, 1) for other in rollbacks if is_within(other, [each])),
            default=0,
        )
        return _Transaction(rest[:size], rollbacks)

    def _has_to_undo(self, rollback: Statement) -> bool:
        undoing = self._undoing
        ends_trigger = undoing.is_trigger and not undoing.is_savepoint(rollback)
        return not (ends_trigger or undoing.ends_in_error(rollback) or undoing.is_undone_by_its_try(rollback))

    def _transaction(self, transaction: _Transaction) -> list[str]:
        with self._within(transactions=(*self._around.transactions, transaction)):
            body = self._labelled(transaction.statements)
        handlers = ["EXCEPTION", *map(indented, transaction.handlers)] if transaction.handlers else []
        return [*block("BEGIN", body), *handlers, "END;", ""]

    def _leave(self, transaction: _Transaction, rollback: Statement, rest: Sequence[Statement]) -> list[str]:
        """`rest` is what follows the ROLLBACK in its list, and moves into the handler."""
        flow, inside = self._flow, transaction.statements
        moved = [each for each in every([rollback, *rest]) if each in flow.next]
        for each in moved:
            place = flow.places[each]
            jump = {"goto": flow.labels.get(name_in(each)), "break": place.loop, "continue": place.loop}.get(
                each.kind
            )
            onward = {
                step for step in flow.next[each] if step not in moved and not jump and each.kind != "return"
            }
            beyond = [jump, place.catcher if flow.can_fail(each) else None]
            if onward - {flow.after[inside[-1]]} or any(
                b and is_within(b, inside) and not is_within(b, rest) for b in beyond
            ):
                raise Untranslatable(
                    "After this ROLLBACK it goes on among the statements of the transaction."
                )
        if spared := self._undoing.spared_among(inside, rollback):
            raise Untranslatable(_SPARED).at(spared.line)
        signal = f"SQLSTATE 'RF{list(flow.of_kind('rollback')).index(rollback) % 999 + 1:03}'"
        with self._within(is_in_handler=False):
            transaction.handlers += block(f"WHEN {signal} THEN", self._labelled(rest))
        return [f"RAISE {signal};"]

    def _of_a_transaction(self, statement: Statement) -> list[str]:
        undoing, kind, depths = self._undoing, statement.kind, self._undoing.depths[statement]
        lines = comment_lines(statement.text.rstrip(";"))
        if kind in ("commit", "rollback") and not undoing.ends_in_error(statement):
            if depths == {0} or (kind == "commit" and undoing.is_trigger and 1 in depths):
                raise Untranslatable("It ends a transaction that its caller began.")
            if kind == "rollback" and undoing.is_trigger and not undoing.is_savepoint(statement):
                return self._end_of_trigger(statement)
            is_handled = any(statement in each.rollbacks for each in self._around.transactions)
            if kind == "rollback" and not (is_handled or (depths and not self._has_to_undo(statement))):
                raise Untranslatable("It isn't clear where the transaction begins that this rolls back.")
        if (
            undoing.needs_count
            and kind != "save"
            and not (kind == "rollback" and undoing.is_savepoint(statement))
        ):
            count = self._frame.variables["@@trancount"].sql
            if kind != "begin_transaction" and 0 in depths and not undoing.ends_in_error(statement):
                error = raised(string(f"The {kind.upper()} has no BEGIN TRANSACTION."), ["3902", "16", "1"])
                lines += block(f"IF {count} = 0 THEN", [error], "END IF;")
            lines.append(
                f"{count} := { {'begin_transaction': f'{count} + 1', 'commit': f'{count} - 1'}.get(kind, '0') };"
            )
        if self._frame.is_read_next(statement, "@@rowcount"):
            lines.append(f"{counter(self._frame)} := 0;")
        return lines

    def _end_of_trigger(self, rollback: Statement) -> list[str]:
        if self._flow.places[rollback].catcher or any(
            map(self._undoing.writes_stored, self._flow.later(rollback))
        ):
            raise Untranslatable(
                "After its ROLLBACK the trigger goes on to write, and SQL Server keeps that."
            )
        return [raised(string(_ENDED_IN_TRIGGER), ["3609", "16", "1"])]

    def _still_open(self) -> list[str]:
        if "@@trancount" not in self._frame.variables:
            return []
        error = raised("'The routine left a transaction open.'", ["266", "16", "2"])
        count = self._frame.variables["@@trancount"].sql
        return block(f"IF {count} > {int(self._undoing.is_trigger)} THEN", [error], "END IF;")

    def _with_error(self, statement: Statement, lines: list[str]) -> list[str]:
        """Where the next statement reads @@ERROR, the routine goes on after those errors that end only a statement."""
        frame = self._frame
        if not frame.is_read_next(statement, "@@error") or statement.kind in ("goto", "break", "continue"):
            return lines
        error = frame.variables["@@error"].sql
        is_fatal = self._undoing.aborts_on_error or frame.text.kind != "procedure"
        if is_fatal or self._flow.places[statement].catcher or not self._flow.can_fail(statement):
            return [*lines, f"{error} := 0;"]
        if mentions(statement, "exec", "execute"):
            raise Untranslatable(
                "It tests @@ERROR after a call, whose error would have undone all of that call."
            )
        frame.overall = replace(frame.overall, tests_errors=True)
        number = Caught("SQLSTATE", "", "NULL").functions["error_number()"].sql
        handler = ["RAISE WARNING '%', SQLERRM;", f"{error} := {number};"]
        handler += [f"{counter(frame)} := 0;"] if frame.is_read_next(statement, "@@rowcount") else []
        return block("BEGIN", [*lines, f"{error} := 0;"]) + block(
            f"EXCEPTION WHEN {_STATEMENT_ERRORS}\nTHEN", handler, "END;"
        )

    @contextmanager
    def _within(self, **changes: Any) -> Iterator[None]:
        before = self._around
        self._around = replace(before, **changes)
        try:
            yield
        finally:
            self._around = before


def _is_against_zero(statement: Statement) -> bool:
    words = [token.word or token.text for token in statement.tokens if token.word not in ("(", ")")]
    asked = (words[place + 1 : place + 3] for place, word in enumerate(words) if word == "XACT_STATE")
    return all(each in (["=", "0"], ["<>", "0"], ["!=", "0"]) for each in asked)
