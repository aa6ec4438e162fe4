"""A worker's row filter: parsed, held to a known set of constructs, and written out anew."""

import re
from functools import lru_cache
from typing import Any, ClassVar

from sqlglot import exp
from sqlglot.dialects.tsql import TSQL
from sqlglot.errors import SqlglotError
from sqlglot.parsers.tsql import TSQLParser

from table_sync.model.columns import SourceColumn, SourceTable
from table_sync.model.errors import Refused
from table_sync.model.names import display_name, match_name
from table_sync.source.expressions import column_reference

_LONGEST = 8000
_EXAMPLE = "Country = 'DE' AND Total > 0"
_FUNCTIONS = [
    "ABS",
    "CEILING",
    "CHARINDEX",
    "COALESCE",
    "CONCAT",
    "DATALENGTH",
    "DATEADD",
    "DATEDIFF",
    "DATEFROMPARTS",
    "DATEPART",
    "DAY",
    "FLOOR",
    "GETDATE",
    "GETUTCDATE",
    "ISNULL",
    "LEFT",
    "LEN",
    "LOWER",
    "LTRIM",
    "MONTH",
    "NULLIF",
    "REPLACE",
    "RIGHT",
    "ROUND",
    "RTRIM",
    "SUBSTRING",
    "SYSDATETIME",
    "SYSDATETIMEOFFSET",
    "SYSUTCDATETIME",
    "TRIM",
    "UPPER",
    "YEAR",
]
_WITH_DATE_PART = ("DATEADD", "DATEDIFF", "DATEPART")
_CAST_TYPES = re.compile(
    r"(BIT|(TINY|SMALL|BIG)?INT(EGER)?|NUMERIC|N?(VAR)?CHAR|DATE(TIME2?)?|TIME)(\((\d+(, \d+)?|MAX)\))?"
)
_ARITHMETIC: dict[type, str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.Mod: "%",
    exp.BitwiseAnd: "&",
    exp.BitwiseOr: "|",
}
_COMPARISONS: dict[type, str] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
}
_ISO_DATE = re.compile(r"^(\d{4})-(\d\d)-(\d\d)(?= |$)")


class _Parser(TSQLParser):
    """Keeps each call as it was written, where sqlglot would put it in its own terms."""

    FUNCTIONS: ClassVar[dict[str, Any]] = {}
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {"CAST": TSQLParser.FUNCTION_PARSERS["CAST"]}


def check_row_filter(text: str, table: SourceTable) -> None:
    written_anew(text, table)


@lru_cache(maxsize=256)
def written_anew(text: str, table: SourceTable) -> str:
    """The condition over the table as `t`. None of the user's text gets into it, except inside a string."""
    if len(text) > _LONGEST:
        raise _refusal(f"is longer than {_LONGEST:,} characters")
    bare = re.sub(r"(?i)^\s*WHERE\b|[;\s]+$", "", text)
    try:
        nodes = _Parser(dialect="tsql").parse_into(exp.Condition, TSQL().tokenize(bare), bare)
        if len(nodes) != 1 or nodes[0] is None:
            raise _refusal(f"must be one condition, such as {_EXAMPLE}")
        return _Writer(table).condition(nodes[0])
    except (SqlglotError, RecursionError):
        raise _refusal(f"can't be read. Write one T-SQL condition, such as {_EXAMPLE}") from None


def _refusal(fault: str) -> Refused:
    return Refused(f"The row filter {fault}.", "row_filter")


def _unknown(node: exp.Expr) -> Refused:
    if node.find(exp.Select):
        return _refusal("can't have a subquery: it may only use the table's own columns")
    return _refusal(f"can't use {node.sql(dialect='tsql')[:80]} there")


def _has_only(node: exp.Expr, *parts: str) -> bool:
    return all(part in parts for part, content in node.args.items() if content)


class _Writer:
    def __init__(self, table: SourceTable) -> None:
        self._table = table

    def condition(self, node: exp.Expr) -> str:
        negation = "NOT " if node.args.get("negate") else ""
        match node:
            case exp.Paren():
                return f"({self.condition(node.this)})"
            case exp.And() | exp.Or():
                return f" {node.key.upper()} ".join(map(self.condition, node.flatten(unnest=False)))
            case exp.Not():
                return f"NOT ({self.condition(node.this)})"
            case exp.Is() if isinstance(node.expression, exp.Null):
                return f"{self.value(node.this)} IS {negation}NULL"
            case exp.Between() if _has_only(node, "this", "low", "high"):
                low, high = self.value(node.args["low"]), self.value(node.args["high"])
                return f"{self.value(node.this)} BETWEEN {low} AND {high}"
            case exp.In() if node.expressions and _has_only(node, "this", "expressions"):
                return f"{self.value(node.this)} IN ({', '.join(map(self.value, node.expressions))})"
            case exp.Like():
                return f"{self.value(node.this)} {negation}LIKE {self.value(node.expression)}"
            case exp.Escape() if isinstance(node.this, exp.Like):
                return f"{self.condition(node.this)} ESCAPE {self.value(node.expression)}"
            case exp.Column() if self._column(node).type == "bit":
                return f"{self.value(node)} = 1"
        if type(node) not in _COMPARISONS:
            raise _unknown(node)
        if any(isinstance(side.unnest(), exp.Null) for side in (node.this, node.expression)):
            raise _refusal("compares with NULL, which no row passes. Write IS NULL or IS NOT NULL")
        return f"{self.value(node.this)} {_COMPARISONS[type(node)]} {self.value(node.expression)}"

    def value(self, node: exp.Expr) -> str:
        match node:
            case exp.Column():
                return column_reference(self._column(node))
            case exp.Literal() if re.fullmatch(r"[\d.]+([eE][-+]?\d+)?", node.this) and not node.is_string:
                return str(node.this)
            case exp.Literal(is_string=True) | exp.National():
                return self._string(node)
            case exp.HexString() if re.fullmatch("[0-9a-fA-F]*", node.this):
                return f"0x{node.this}"
            case exp.Boolean():
                return str(int(node.this))
            case exp.Null():
                return "NULL"
            case exp.CurrentTimestamp():
                return "GETDATE()"
            case exp.Paren():
                return f"({self.value(node.this)})"
            case exp.Neg():
                return f"(- {self.value(node.this)})"
            case exp.Cast() if _has_only(node, "this", "to") and _CAST_TYPES.fullmatch(
                to := node.to.sql("tsql")
            ):
                return f"CAST({self.value(node.this)} AS {to})"
            case exp.Anonymous() if node.name.upper() in _FUNCTIONS:
                return self._call(node.name.upper(), node.expressions)
        if type(node) not in _ARITHMETIC:
            raise _unknown(node)
        # In the order and with the parentheses that were typed, so the server's own precedence applies.
        return f"{self.value(node.this)} {_ARITHMETIC[type(node)]} {self.value(node.expression)}"

    def _call(self, name: str, arguments: list[exp.Expr]) -> str:
        part = []
        if name in _WITH_DATE_PART and arguments and re.fullmatch("[A-Za-z_]+", arguments[0].name):
            part, arguments = [arguments[0].name], arguments[1:]
        return f"{name}({', '.join([*part, *map(self.value, arguments)])})"

    def _string(self, node: exp.Expr) -> str:
        text = node.this
        compared = node.parent.iter_expressions() if isinstance(node.parent, exp.Predicate) else ()
        if any(isinstance(c, exp.Column) and self._column(c).type.endswith("datetime") for c in compared):
            # For these types, a login whose language is German or French reads 2024-01-02 as the first of February.
            text = _ISO_DATE.sub(r"\1\2\3", text)
        # Without the N, a character outside the database's code page would become a question mark.
        prefix = "N" if isinstance(node, exp.National) or not text.isascii() else ""
        return prefix + "'" + str(text).replace("'", "''") + "'"

    def _column(self, node: exp.Column) -> SourceColumn:
        table = self._table
        names = (column.name for column in table.columns)
        name = match_name(node.name, names, "source column", "row_filter")
        if name is None or node.table.casefold() not in ("", table.name.table.casefold()):
            written = display_name(*filter(None, (node.table, node.name)))
            raise _refusal(
                f"names {written}, which is no column of {table}. Text goes in single quotes: 'DE'"
            )
        return table.column(name)
