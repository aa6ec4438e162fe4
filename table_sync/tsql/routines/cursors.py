"""Cursors. Postgres's never see later writes, and take their variables' values when they are opened."""

from dataclasses import dataclass, field

from sqlglot import exp

from table_sync.model.columns import TableName
from table_sync.tsql.expressions import ordered
from table_sync.tsql.queries import query
from table_sync.tsql.reading import Statement
from table_sync.tsql.routines.assigning import as_record, assignment, counted
from table_sync.tsql.routines.frame import Frame
from table_sync.tsql.routines.layout import block
from table_sync.tsql.routines.traits import WRITES, name_in, tables_written_by, trees_of, variables_in
from table_sync.tsql.scope import Scope
from table_sync.tsql.selects import typed_nulls
from table_sync.tsql.spelling import compact, indented
from table_sync.tsql.surroundings import Untranslatable
from table_sync.tsql.tables import own_name
from table_sync.tsql.typed import INT, Value


@dataclass
class Cursors:
    frame: Frame
    # By each declaration that was opened: its columns, as the record holds them.
    _fields: dict[Statement, list[Value]] = field(default_factory=dict)

    def open(self, statement: Statement, scope: Scope) -> list[str]:
        frame, declared = self.frame, self._declaration(statement)
        [select] = declared.trees
        before = frame.flow.later(declared, lambda each: each is statement or each is declared)
        changed = (each for each in before if frame.flow.assigned[each] & variables_in(select))
        if any(statement in frame.flow.later(each, lambda other: other is declared) for each in changed):
            raise Untranslatable("A variable of the cursor's query changes between its DECLARE and its OPEN.")
        sql, self._fields[declared] = as_record(frame, typed_nulls(query(ordered(select), scope)), scope)
        return [compact(f"OPEN {self._name(statement)} FOR\n{sql};"), *counted(frame, statement, "0")]

    def fetch(self, statement: Statement) -> list[str]:
        """Past the last row, the variables keep their values."""
        frame, walk = self.frame, statement.rest
        if walk.ahead().word in ("PRIOR", "FIRST", "LAST", "ABSOLUTE", "RELATIVE"):
            raise Untranslatable("rowferry translates FETCH only of the next row.")
        walk.until("INTO")
        names = [token.text[1:] for token in walk.tokens[walk.place :] if token.kind == "variable"]
        fields = self._fields.get(self._declaration(statement))
        if fields is None or len(fields) != len(names):
            raise Untranslatable(
                "Its cursor isn't open, or has another number of columns than it has variables."
            )
        variables = [frame.variable(exp.Parameter(this=exp.Var(this=own))) for own in names]
        status = frame.provide("@@fetch_status", "fetch_status", INT, "-1")
        return [
            f"FETCH {self._name(statement)} INTO {frame.record()};",
            f"{status} := CASE WHEN FOUND THEN 0 ELSE -1 END;",
            "IF FOUND THEN",
            *(
                indented(assignment(variable, value))
                for variable, value in zip(variables, fields, strict=True)
            ),
            "END IF;",
            *counted(frame, statement, f"{status} + 1"),
        ]

    def close(self, statement: Statement) -> list[str]:
        self._declaration(statement)
        cursor = self._name(statement)
        if not any(self.frame.flow.of_kind("try", "rollback")):
            return [f"CLOSE {cursor};"]
        # Undoing the block that opened it has closed it too.
        is_open = f"IF {cursor}::text IN (SELECT c.name FROM pg_cursors AS c) THEN"
        return block(is_open, [f"CLOSE {cursor};"], "END IF;")

    def deallocate(self, statement: Statement) -> list[str]:
        before = [each for each, steps in self.frame.flow.next.items() if statement in steps]
        is_closed = all(each.kind == "close" and name_in(each) == name_in(statement) for each in before)
        return [] if is_closed else [f"{self._name(statement)} := NULL;"]

    def require_unseen_writes(self) -> None:
        """Once all statements' effects are known. Unless it is STATIC, a cursor may see what its loop writes."""
        flow = self.frame.flow
        for opened in (each for each in flow.of_kind("open") if each in self.frame.effects):
            declared, own = self._declaration(opened), name_in(opened)
            if {token.word for token in declared.rest.until("FOR")} & {"STATIC", "INSENSITIVE"}:
                continue

            def ends(each: Statement, own: str = own) -> bool:
                return each.kind in ("close", "deallocate", "open") and name_in(each) == own

            for write in flow.later(opened, ends):
                if not (
                    write.kind in (*WRITES, "execute", "truncate")
                    and self._would_show(write, declared, opened)
                ):
                    continue
                if any(each.kind == "fetch" and name_in(each) == own for each in flow.later(write, ends)):
                    reason = (
                        f"It changes rows that the open cursor {own} reads, which only a STATIC one ignores."
                    )
                    raise Untranslatable(reason).at(write.line)

    def _would_show(self, write: Statement, declared: Statement, opened: Statement) -> bool:
        effects, [select] = self.frame.effects, declared.trees
        stored: frozenset[TableName] = (
            effects[write].writes & effects[opened].reads if write in effects else frozenset()
        )
        direct = {own_name(each).casefold() for each in select.find_all(exp.Table)}
        written = set(tables_written_by(write))
        if not (stored or written & direct):
            return False
        if write.kind != "update" or not written <= direct or select.find(exp.Star):
            return True
        read = {each.name.casefold() for each in select.find_all(exp.Column)}
        return any(each.this.name.casefold() in read for tree in trees_of(write) for each in tree.expressions)

    def _declaration(self, statement: Statement) -> Statement:
        own, flow = name_in(statement), self.frame.flow
        named = [each for each in flow.of_kind("declare_cursor") if name_in(each) == own]
        if len(named) > 1:
            named = [each for each in named if statement in flow.later(each, lambda other: other in named)]
        if len(named) != 1 and not (named and statement.kind == "close"):
            raise Untranslatable(f"It doesn't declare the cursor {own} itself, or does so in several ways.")
        return named[0]

    def _name(self, statement: Statement) -> str:
        return self.frame.hidden(f"{name_in(statement)}_cursor", "refcursor")
