"""The system procedures through which a driver sends parameters and asks about types."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import count

from demo_stack.standin.errors import SqlError, unsupported
from demo_stack.standin.session import Session
from demo_stack.standin.sqltypes import (
    BIT,
    INT,
    KINDS,
    MAX,
    NULL,
    SYSNAME,
    Datum,
    SqlType,
    plain_text,
    sql_type,
)
from demo_stack.standin.statements.batch import read_batch, run_batch
from demo_stack.standin.tds import reply
from demo_stack.standin.tds.requests import Call
from demo_stack.standin.tsql.syntax import Reader

_SMALLINT = sql_type("smallint")
# By ODBC's type number: the type's name and its largest size, which is all that drivers ask for.
_TYPE_INFO = {12: ("varchar", 8000), -9: ("nvarchar", 4000), -3: ("varbinary", 8000), 93: ("datetime2", 27)}
_DESCRIPTION = {
    "parameter_ordinal": INT,
    "name": SYSNAME,
    "suggested_system_type_id": INT,
    "suggested_system_type_name": SYSNAME,
    "suggested_max_length": _SMALLINT,
    "suggested_precision": sql_type("tinyint"),
    "suggested_scale": sql_type("tinyint"),
    "suggested_user_type_id": INT,
    **dict.fromkeys(
        [f"suggested_user_type_{part}" for part in ("database", "schema", "name")]
        + ["suggested_assembly_qualified_type_name"],
        SYSNAME,
    ),
    "suggested_xml_collection_id": INT,
    **{f"suggested_xml_collection_{part}": SYSNAME for part in ("database", "schema", "name")},
    **{f"suggested_is_{fact}": BIT for fact in ("xml_document", "case_sensitive", "fixed_length_clr_type")},
    "suggested_is_input": BIT,
    "suggested_is_output": BIT,
    "formal_parameter_name": SYSNAME,
    "suggested_tds_type_id": INT,
    "suggested_tds_length": INT,
}


class Procedures:
    def __init__(self, session: Session, announce: Callable[[str], str]) -> None:
        self._session = session
        self._announce = announce
        self._prepared: dict[object, tuple[str, str]] = {}
        self._handles = count(1)
        self.new_handle: int | None = None

    def call(self, call: Call) -> None:
        arguments = [datum for _, datum in call.arguments]
        self.new_handle = None
        match call.procedure.lower().replace("[", "").replace("]", "").rpartition(".")[2], arguments:
            case "sp_executesql", [text, *rest]:
                self._run(_text(text), _text(rest[0]) if rest else "", rest[1:])
            case "sp_prepare" | "sp_prepexec" as name, [_, declarations, text, *values]:
                self.new_handle = next(self._handles)
                self._prepared[self.new_handle] = _text(text), _text(declarations)
                if name == "sp_prepexec":
                    self._run(*self._prepared[self.new_handle], values)
            case "sp_execute", [handle, *values]:
                if handle.stored not in self._prepared:
                    raise SqlError(8179, f"Could not find prepared statement with handle {handle.stored}.")
                self._run(*self._prepared[handle.stored], values)
            case "sp_unprepare", [handle]:
                self._prepared.pop(handle.stored, None)
            case "sp_datatype_info_100", [odbc_type, *_]:
                self._type_info(odbc_type.stored)
            case "sp_describe_undeclared_parameters", [text, *_]:
                self._describe(_text(text))
            case name, _:
                raise unsupported(name)

    def _run(self, text: str, declarations: str, values: list[Datum]) -> None:
        text = self._announce(text)
        declared = _declared(declarations)
        if len(declared) != len(values):
            raise SqlError(8178, "The parameterized query expects a parameter that was not supplied.")
        variables = {
            name: _as_declared(value, type_) for (name, type_), value in zip(declared, values, strict=True)
        }
        run_batch(self._session, text, variables)

    def _type_info(self, odbc_type: object) -> None:
        columns = {"TYPE_NAME": SYSNAME, "DATA_TYPE": _SMALLINT, "COLUMN_SIZE": INT}
        rows = [
            (name, number, size) for number, (name, size) in _TYPE_INFO.items() if odbc_type in (0, number)
        ]
        self._send(columns, rows)

    def _describe(self, text: str) -> None:
        """A parameter that is stored in a column has its type; any other is suggested as text."""
        names = sorted(set(re.findall(r"@p\d+", text.lower())), key=lambda name: int(name[2:]))
        types: dict[str, SqlType] = {}
        if re.fullmatch(r"\s*(INSERT|UPDATE)\b[^;]*;?\s*", text, re.IGNORECASE):
            self._session.variables = dict.fromkeys(names, Datum(None, NULL))
            self._session.described_variables = types
            try:
                read_batch(text)(self._session)
            finally:
                self._session.described_variables = None
        self._send(_DESCRIPTION, [_description(n, name, types.get(name)) for n, name in enumerate(names, 1)])

    def _send(self, columns: dict[str, SqlType], rows: Sequence[Sequence[object]]) -> None:
        self._session.reply.columns(list(columns.items()))
        if rows:
            self._session.reply.rows(rows)
        self._session.reply.statement_done(reply.SELECT, len(rows))


def _text(datum: Datum) -> str:
    return plain_text(str(datum.stored or ""))


@lru_cache(maxsize=256)
def _declared(declarations: str) -> list[tuple[str, SqlType]]:
    reader = Reader(declarations)
    return [] if reader.at_end else reader.listed(lambda: (reader.name().lower(), reader.data_type()))


def _as_declared(value: Datum, declared: SqlType) -> Datum:
    # A driver that can't learn a NULL's type sends it as varchar, which no binary column would take.
    if value.stored is None:
        return Datum(None, NULL)
    return Datum(value.stored, declared if declared.family == value.type.family else value.type)


def _description(ordinal: int, name: str, type_: SqlType | None) -> tuple[object, ...]:
    if type_ is None or type_.family in ("xml", "variant", "clr"):
        type_ = sql_type("nvarchar", 4000)
    type_id = KINDS[type_.name].type_id
    nullable_ids = {"integer": 0x68 if type_ == BIT else 0x26, "float": 0x6D, "money": 0x6E}
    wire_id = 0x6F if type_.name.endswith("datetime") else nullable_ids.get(type_.family, type_id)
    facts = (ordinal, name, type_id, type_.name, type_.size, type_.precision, type_.scale)
    return (*facts, *[None] * 9, 0, 0, 0, 1, 0, None, wire_id, 0xFFFF if type_.size == MAX else type_.size)
