"""All the routines of a database. Each is translated once, when it or a caller is first asked for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, TypeVar

from table_sync.model.columns import TableName
from table_sync.model.design import Routine
from table_sync.model.routines import ROUTINE_KINDS
from table_sync.tsql.definitions import translate_view
from table_sync.tsql.reading import RoutineText, every, read_routine
from table_sync.tsql.routines.flow import Flow
from table_sync.tsql.routines.frame import Frame
from table_sync.tsql.routines.headers import Names, signature_of
from table_sync.tsql.routines.layout import by_hand, commented
from table_sync.tsql.routines.results import NeedsCursors
from table_sync.tsql.routines.traits import gives_rows, mentions
from table_sync.tsql.routines.translating import Function, function_of
from table_sync.tsql.routines.triggers import trigger_of
from table_sync.tsql.spelling import bracketed, name, table_name
from table_sync.tsql.surroundings import Effects, Relation, Signature, Surroundings, Untranslatable
from table_sync.tsql.syntax import bounded_depth

_T = TypeVar("_T")


@dataclass(frozen=True)
class Translated:
    # With a problem, it is a draft.
    script: str
    # None for a trigger, and for what can't be read.
    signature: Signature | None = None
    problem: Untranslatable | None = None


class Code:
    def __init__(self, names: Names, surroundings: Surroundings, views: Mapping[TableName, Relation]) -> None:
        """`surroundings` has the tables. Whether a view or a function that is used gets installed is seen to later."""
        self._names, self._views = names, views
        self.routines = {each.name: each for each in names.design.routines if each.kind in ROUTINE_KINDS}
        callable_names = [own for own, each in self.routines.items() if each.kind != "trigger"]
        self.signatures = _OnDemand(callable_names, self._signature)
        tables = surroundings.relations
        relations = _OnDemand([*tables, *views], lambda own: tables.get(own) or self._view(own))
        self._surroundings = replace(
            surroundings, relations=relations, routines=self.signatures, is_in_routine=True
        )
        self._done: dict[TableName, Translated] = {}
        self._viewed: dict[TableName, Relation] = {}
        self._guessed: dict[TableName, Signature] = {}
        self._texts: dict[TableName, RoutineText] = {}
        self._begun: list[TableName] = []
        self._recursive: set[TableName] = set()

    def translated(self, own: TableName) -> Translated:
        if own not in self._done:
            routine = self.routines[own]
            self._begun.append(own)
            try:
                with bounded_depth():
                    self._done[own] = self._translated(routine)
            except Untranslatable as error:
                self._done[own] = Translated(
                    "\n".join(by_hand(error, routine.definition or "")) + "\n", None, error
                )
            finally:
                self._begun.pop()
        return self._done[own]

    def table_type(self, own: TableName) -> str:
        relation = self._names.composite(own)
        columns = bracketed(f"{name(each.name)} {each.held_as}" for each in relation.columns)
        return f"CREATE TYPE {table_name(relation.target)} AS {columns};\n"

    def _translated(self, routine: Routine) -> Translated:
        text, target = self._read(routine), self._names.place_of(routine.name)
        if (first := self._places[target]) != routine.name:
            raise Untranslatable(f"It would have the same name in Postgres as {first}.")

        def frame_for(place: TableName) -> Frame:
            signature = signature_of(text, place, self._names)
            parts = (routine.name, text, signature, self._surroundings, self._names, Flow(text.body))
            return Frame(*parts, nulls_are_equal=not routine.uses_ansi_nulls, triggered=self._triggered)

        functions: Sequence[Function]
        if text.kind == "trigger" and routine.table:
            functions = trigger_of(text, routine.table, target, frame_for)
        else:
            try:
                functions = [function_of(frame_for(target), as_cursors=False)]
            except NeedsCursors:
                functions = [function_of(frame_for(target), as_cursors=True)]
        head, problems = (
            commented(text.comments),
            [each for function in functions for each in function.problems],
        )
        if routine.name in self._recursive and functions[0].has_tables:
            problems.append(
                Untranslatable("It calls itself, and all those calls would share its temporary tables.")
            )
            head += by_hand(problems[-1], "")
        script = "\n".join([*head, "\n\n".join(function.sql for function in functions)]) + "\n"
        signature = None if text.kind == "trigger" else functions[0].signature
        return Translated(script, signature, next(iter(problems), None))

    def _signature(self, own: TableName) -> Signature:
        """That of one which is left by hand, or is still being translated, comes from its text alone."""
        if own in self._begun:
            self._recursive.update(self._begun[self._begun.index(own) :])
        elif (found := self.translated(own)).signature and not found.problem:
            return found.signature
        if own not in self._guessed:
            self._guessed[own] = self._from_its_text(own)
        return self._guessed[own]

    def _from_its_text(self, own: TableName) -> Signature:
        waits = Untranslatable(f"It waits for {own}, which is left by hand.")
        try:
            text = self._read(self.routines[own])
            signature = signature_of(text, self._names.place_of(own), self._names)
        except Untranslatable:
            raise waits from None
        statements, tables = list(every(text.body)), frozenset(self._surroundings.relations)
        if text.kind == "function" and not text.is_inline:
            is_volatile = any(mentions(each, "table") for each in statements)
            return replace(signature, effects=Effects(tables, is_volatile=is_volatile, reads_clock=True))
        calls_others = any(
            each.kind == "execute" and not mentions(each, own.table.casefold()) for each in statements
        )
        if calls_others or any(map(gives_rows, statements)):
            raise (
                Untranslatable("It calls itself, and may give result sets.") if own in self._begun else waits
            )
        effects = Effects(
            tables,
            tables,
            is_volatile=True,
            can_fail_halfway=True,
            rolls_back=any(each.kind == "rollback" for each in statements),
            tests_errors=any(mentions(each, "@@error") for each in statements),
        )
        has_status = any(each.kind == "return" and not each.rest.is_done for each in statements)
        return replace(signature, has_status=has_status, effects=effects)

    def _read(self, routine: Routine) -> RoutineText:
        if routine.definition is None:
            raise Untranslatable("SQL Server doesn't show its definition. It may be encrypted, or .NET code.")
        if routine.name not in self._texts:
            self._texts[routine.name] = read_routine(routine.definition)
        return self._texts[routine.name]

    def _view(self, own: TableName) -> Relation:
        """Of a view that rowferry can't translate, any table may be behind it."""
        if own not in self._viewed:
            relation, view = self._views[own], self._names.design.view(own)
            self._viewed[own] = replace(relation, reads=frozenset(self._surroundings.relations))
            try:
                found = translate_view(
                    (view and view.definition) or "", own, relation.columns, self._surroundings
                )
            except Untranslatable:
                return self._viewed[own]
            reads = found.relations.union(
                *(self._surroundings.relations[each].reads for each in found.relations)
            )
            self._viewed[own] = replace(relation, reads=reads, indexed=found.indexed)
        return self._viewed[own]

    @cached_property
    def _places(self) -> dict[TableName, TableName]:
        return {self._names.place_of(own): own for own in reversed(self.routines)}

    @cached_property
    def _triggered(self) -> frozenset[TableName]:
        return frozenset(each.table for each in self.routines.values() if each.table and not each.is_disabled)


class _OnDemand(Mapping[TableName, _T], Generic[_T]):
    def __init__(self, keys: Sequence[TableName], make: Callable[[TableName], _T]) -> None:
        self._keys, self._make = dict.fromkeys(keys), make

    def __getitem__(self, key: TableName) -> _T:
        if key not in self._keys:
            raise KeyError(key)
        return self._make(key)

    def __iter__(self) -> Iterator[TableName]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)
