"""A value as each server reads it, and as a type holds it. Pure."""

import math
from datetime import UTC, date, datetime, time
from decimal import ROUND_HALF_UP, Decimal, localcontext
from enum import Enum
from typing import Any
from uuid import UUID

from table_sync.model.columns import WHOLE_RANGES, Family, SourceColumn
from table_sync.model.quoting import literal

_MONEY_LIMITS = {"smallmoney": 214_748, "money": 922_337_203_685_477}
_YEARS = {"smalldatetime": (1900, 2078), "datetime": (1753, 9999)}
_TEXT_TYPES = ("char", "varchar", "nchar", "nvarchar", "text", "ntext", "sql_variant")


class Lacking(Enum):
    # The call leaves the parameter out.
    OMITTED = "omitted"
    # The type has no such value.
    UNFIT = "unfit"


def for_tsql(value: object) -> str:
    """A constant, as EXEC takes no expression."""
    match value:
        case None:
            return "NULL"
        case bool() | int():
            return f"{value:d}"
        case Decimal():
            return f"{value:f}"
        case float():
            return repr(value) if "e" in repr(value) else f"{value!r}e0"
        case bytes():
            return f"0x{value.hex()}"
    return "N'{}'".format(_text(value).replace("'", "''"))


def for_postgres(value: object, type_name: str = "") -> str:
    """Mostly in quotes, so that it takes the type of the place where it stands."""
    if value is None:
        return "NULL"
    if isinstance(value, int | Decimal) and type_name == "boolean":
        return "true" if value else "false"
    if isinstance(value, int | Decimal) and type_name in ("numeric", "integer", "bigint"):
        return for_tsql(value)
    if isinstance(value, int | Decimal):
        return literal(for_tsql(value))
    return literal(f"\\x{value.hex()}" if isinstance(value, bytes) else _text(value)).strip()


def fitted(value: Any, column: SourceColumn) -> Any:
    """As a program would pass it to a parameter of that type. Text isn't cut, and a decimal keeps its digits."""
    try:
        return None if value is None else _fitted(value, column)
    except (ValueError, TypeError, ArithmeticError, AttributeError):
        return Lacking.UNFIT


def _fitted(value: Any, column: SourceColumn) -> Any:
    match column.family:
        case Family.BOOLEAN if value in (0, 1):
            return bool(value)
        case Family.INTEGER if not isinstance(value, bytes):
            lowest, highest = WHOLE_RANGES[column.type]
            return int(value) if lowest <= int(value) <= highest else Lacking.UNFIT
        case Family.DECIMAL:
            return _decimal(Decimal(int(value) if isinstance(value, bool) else str(value)), column)
        case Family.FLOAT if math.isfinite(float(value)):
            return float(f"{float(value):.6g}") if column.type == "real" else float(value)
        case Family.TEXT if column.type in _TEXT_TYPES and not isinstance(value, bytes):
            text = _text(int(value) if isinstance(value, bool) else value)
            return text if "\0" not in text and "\\\n" not in text and "\\\r" not in text else Lacking.UNFIT
        case Family.TEXT if column.type == "xml" and value.startswith("<") and value.endswith(">"):
            return value
        case Family.TIME:
            return value.replace(microsecond=0) if isinstance(value, time) else time.fromisoformat(value)
        case Family.DATE | Family.TIMESTAMP | Family.INSTANT:
            return _moment(value, column)
        case Family.UUID:
            return value if isinstance(value, UUID) else UUID(value)
        case Family.BINARY if isinstance(value, bytes):
            return value
    return Lacking.UNFIT


def _decimal(number: Decimal, column: SourceColumn) -> Decimal | Lacking:
    with localcontext(prec=80):
        rounded = number.quantize(Decimal(1).scaleb(-column.scale), ROUND_HALF_UP)
        limit = _MONEY_LIMITS.get(column.type) or 10 ** (column.precision - column.scale)
        return number if abs(rounded) < limit else Lacking.UNFIT


def _moment(value: Any, column: SourceColumn) -> date | Lacking:
    moment = (
        value
        if isinstance(value, datetime)
        else datetime.fromisoformat(value if type(value) is str else value.isoformat())
    )
    first, last = _YEARS.get(column.type, (2, 9998))
    if not first <= moment.year <= last:
        return Lacking.UNFIT
    if column.family is Family.DATE:
        return moment.date()
    unit = 1000 if column.type == "datetime" else 10 ** max(0, 6 - column.scale)
    is_kept = moment.microsecond % unit == 0 and (
        column.type != "datetime" or moment.microsecond // 1000 % 10 in (0, 3, 7)
    )
    moment = moment.replace(
        second=0 if column.type == "smalldatetime" else moment.second,
        microsecond=moment.microsecond * is_kept,
    )
    return moment.replace(tzinfo=(moment.tzinfo or UTC) if column.family is Family.INSTANT else None)


def _text(value: object) -> str:
    if isinstance(value, datetime | time):
        # A datetime refuses more than three digits.
        digits = (
            "microseconds" if value.microsecond % 1000 else "milliseconds" if value.microsecond else "seconds"
        )
        return value.isoformat(timespec=digits)
    return f"{value:f}" if isinstance(value, Decimal) else str(value)
