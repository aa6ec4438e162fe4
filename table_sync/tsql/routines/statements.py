"""The statements that have no others inside them, and that neither jump nor belong to a transaction."""

from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from table_sync.tsql.conversions import assigned, convert
from table_sync.tsql.expressions import ordered
from table_sync.tsql.queries import query
from table_sync.tsql.reading import Statement, every
from table_sync.tsql.routines import calling, changing, raising
from table_sync.tsql.routines.assigning import assignment, counted, limited, select_into_variables
from table_sync.tsql.routines.cursors import Cursors
from table_sync.tsql.routines.frame import Frame
from table_sync.tsql.routines.results import Results
from table_sync.tsql.routines.traits import (
    WRITES,
    assignments_of,
    into_of,
    mentions,
    tables_written_by,
    trees_of,
)
from table_sync.tsql.scope import Scope
from table_sync.tsql.spelling import bare, called
from table_sync.tsql.surroundings import Signature, Untranslatable
from table_sync.tsql.syntax import expression_of
from table_sync.tsql.typed import BIGINT, INT, type_of

# They change nothing that a translation has, or a routine's body ignores them.
_HARMLESS_OPTIONS = (
    "NOCOUNT",
    "XACT_ABORT",
    "ANSI_NULLS ON",
    "QUOTED_IDENTIFIER",
    "ANSI_WARNINGS ON",
    "ANSI_PADDING ON",
    "ARITHABORT ON",
    "CONCAT_NULL_YIELDS_NULL ON",
    "NUMERIC_ROUNDABORT OFF",
    "FMTONLY OFF",
    "DEADLOCK_PRIORITY",
    "DATEFIRST 7",
    "DATEFORMAT MDY",
    "TRANSACTION ISOLATION LEVEL READ",
)


@dataclass
class Statements:
    frame: Frame
    results: Results
    cursors: Cursors
    # What a bare RETURN becomes, and so the routine's end.
    leaving: list[str]
    # The folded name of the table that a function returns, if its rows go straight to the caller.
    streamed: str = ""

    def translated(self, statement: Statement) -> list[str]:
        frame, scope = self.frame, self.frame.scope()
        limit = self._row_limit(statement)
        if limit and statement.kind in ("execute", "open"):
            raise Untranslatable("Under SET ROWCOUNT, rowferry translates only a SELECT and a plain INSERT.")
        if mentions(statement, "@@identity"):
            self._require_own_identity(statement)
        if statement.kind in WRITES:
            if self.streamed in tables_written_by(statement):
                return changing.stream(frame, statement, scope)
            return frame.shielded(statement, changing.change(frame, self.results, statement, scope, limit))
        lines = frame.finish(statement, scope, self._lines(statement, scope, limit))
        return frame.shielded(statement, lines)

    def _lines(self, statement: Statement, scope: Scope, limit: str | None) -> list[str]:
        frame = self.frame
        match statement.kind:
            case "select":
                return self._select(statement, scope, limit)
            case "set":
                [pair] = statement.trees
                line = assignment(frame.variable(pair.this), frame.value(pair.expression, scope))
                return [line, *counted(frame, statement, "1")]
            case "declare":
                given = [(each.name, value) for each in statement.declared if (value := each.default)]
                lines = [
                    assignment(scope.uses.variable(own), frame.value(value, scope)) for own, value in given
                ]
                return lines + counted(frame, statement, "1")
            case "option":
                return self._option(statement, scope) + counted(frame, statement, "0")
            case "execute":
                return calling.execute(frame, self.results, statement, scope)
            case "return":
                return self._return(statement, scope)
            case "break" | "continue":
                return ["EXIT;" if statement.kind == "break" else "CONTINUE;"]
            case "print":
                return raising.printed(frame, statement, scope) + counted(frame, statement, "0")
            case "raiserror":
                return raising.raise_error(frame, statement, scope)
            case "throw":
                return raising.throw(frame, statement, scope)
            case "truncate":
                return changing.truncate(frame, statement, scope)
            case "create_table":
                return changing.create_table(frame, statement, scope)
            case "drop_table":
                return changing.drop_table(statement)
            case "open":
                return self.cursors.open(statement, scope)
            case "fetch":
                return self.cursors.fetch(statement)
            case "close":
                return self.cursors.close(statement)
            case "deallocate":
                return self.cursors.deallocate(statement)
            case "declare_cursor":
                return []
        words = [token.word or token.text for token in statement.tokens]
        is_index = (
            words[0] == "CREATE" and "INDEX" in words[1:3] and "UNIQUE" not in words and "ON" in words[:-1]
        )
        if is_index and words[words.index("ON") + 1].startswith("#"):
            return []
        raise Untranslatable(f"rowferry doesn't translate {' '.join(words[:2])}.")

    def _select(self, statement: Statement, scope: Scope, limit: str | None) -> list[str]:
        frame, [select] = self.frame, statement.trees
        if assignments_of(select):
            return select_into_variables(frame, statement, scope, limit)
        if into_of(select):
            return changing.select_into_table(frame, statement, scope, limit)
        if frame.text.kind == "trigger":
            raise Untranslatable("A trigger of Postgres can't give a result set.")
        lines = self.results.give(statement, limited(query(ordered(select), scope), limit, scope), scope)
        return lines if self.results.as_cursors else lines + counted(frame, statement)

    def _return(self, statement: Statement, scope: Scope) -> list[str]:
        frame, signature = self.frame, self.frame.signature
        if not statement.trees:
            return self.leaving
        value = frame.value(statement.trees[0], scope)
        if signature.returns:
            return [f"RETURN {assigned(value, type_of(signature.returns.source), is_declared=False)};"]
        if not signature.has_status:
            return self.leaving
        status = convert(value, INT).sql
        status = bare(status) if value.is_never_null else called("coalesce", status, "0")
        return [f"{calling.STATUS} := {status};", *self.leaving]

    def _option(self, statement: Statement, scope: Scope) -> list[str]:
        walk = statement.rest
        if walk.take("ROWCOUNT"):
            value = self.frame.value(expression_of(walk.tokens[1:]), scope)
            count = called("nullif", called("coalesce", convert(value, BIGINT).sql, "-1"), "0")
            count = count if value.constant is None else "NULL" if value.constant == 0 else value.sql
            return [f"{self.frame.hidden('row_limit', 'bigint')} := {count};"]
        spelled = " ".join(token.word or token.text for token in walk.tokens)
        *others, last = spelled.split(" , ")
        if not all(
            each.startswith(_HARMLESS_OPTIONS)
            for each in (last, *(f"{o} {last.split()[-1]}" for o in others))
        ):
            raise Untranslatable(f"rowferry doesn't translate SET {spelled}.")
        if "XACT_ABORT" in spelled and self._switches_abort:
            raise Untranslatable("It switches XACT_ABORT both on and off.")
        return []

    def _row_limit(self, statement: Statement) -> str | None:
        return self.frame.hidden("row_limit", "bigint") if statement in self._limited else None

    @cached_property
    def _limited(self) -> set[Statement]:
        flow = self.frame.flow
        limits = [each for each in flow.of_kind("option") if each.rest.sees("ROWCOUNT")]
        starts = (each for each in limits if each.tokens[-1].text != "0")
        return {later for each in starts for later in flow.later(each, lambda other: other in limits)}

    @cached_property
    def _switches_abort(self) -> bool:
        options = (each for each in self.frame.flow.of_kind("option") if mentions(each, "xact_abort"))
        return len({each.tokens[-1].word for each in options}) > 1

    def _require_own_identity(self, statement: Statement) -> None:
        """@@IDENTITY is the session's, so it may come from before the routine or from one that it calls."""
        flow = self.frame.flow
        starts = [flow.start, *(step for each in flow.of_kind("execute") for step in flow.next[each])]
        if statement in flow.reach(starts, lambda each: each.kind == "insert"):
            raise Untranslatable("Here @@IDENTITY may be a number that was given out elsewhere.")


def callee_of(frame: Frame, statement: Statement) -> Signature | None:
    """None, too, where the call is going to be refused."""
    calls = (call for tree in trees_of(statement) for call in tree.find_all(exp.Execute))
    try:
        is_call = statement.kind in ("execute", "insert")
        return next((calling.procedure_of(call, frame.scope()) for call in calls), None) if is_call else None
    except Untranslatable:
        return None


def is_dropping_test(statement: Statement) -> bool:
    """`IF OBJECT_ID('tempdb..#t') IS NOT NULL DROP TABLE #t`, which a translation has no need of."""
    inside = [each for each in every([statement]) if each is not statement and each.kind != "block"]
    drops = all(each.kind == "drop_table" and each.tokens[-1].text.startswith("#") for each in inside)
    return statement.kind == "if" and drops and mentions(statement, "object_id")
