"""Values at the edges of each type: as T-SQL, and as they must arrive."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import NamedTuple
from uuid import UUID

from table_sync.model.columns import SourceColumn

_WESTERN, _CENTRAL = "Latin1_General_CI_AS", "Polish_CI_AS"
_LONG = "REPLICATE(CAST(N'é' AS nvarchar(max)), 9000)"


class HardValue(NamedTuple):
    literal: str
    expected: object
    # True of the value, as `{}`, only on a server that can hold it.
    is_held: str = "{} IS NOT NULL"


class HardType(NamedTuple):
    column: SourceColumn
    values: tuple[HardValue, ...]

    @property
    def name(self) -> str:
        return " ".join(filter(None, [self.column.declared, self.column.collation]))


def _type(
    name: str, *values: tuple[str, object] | HardValue, size: int = 0, digits: tuple[int, int] = (0, 0)
) -> HardType:
    return HardType(SourceColumn("V", name, size, *digits), tuple(HardValue(*value) for value in values))


def _numbers(name: str, *literals: str, digits: tuple[int, int] = (0, 0)) -> HardType:
    values = (HardValue(f"'{text}'", Decimal(text), f"{{}} = {text}") for text in literals)
    return _type(name, *values, digits=digits)


def _in_code_page(collation: str, text: str) -> HardType:
    value = HardValue(f"N'{text}' COLLATE {collation}", text, f"CAST({{}} AS nvarchar(20)) = N'{text}'")
    return HardType(SourceColumn("V", "varchar", 20, collation=collation), (value,))


HARD_TYPES = (
    _type("bit", ("0", False), ("1", True)),
    _numbers("tinyint", "0", "255"),
    _numbers("smallint", "-32768", "32767"),
    _numbers("int", "-2147483648", "2147483647"),
    _numbers("bigint", "-9223372036854775807", "9223372036854775807"),
    _numbers("decimal", "9" * 38, "-" + "9" * 38, digits=(38, 0)),
    _numbers("decimal", "0.0000000001", "-1234567890123456789012345678.0123456789", digits=(38, 10)),
    _numbers("money", "-922337203685477.5807", "0.0001", "0.0002", digits=(19, 4)),
    _numbers("smallmoney", "214748.3647", "-0.0001", digits=(10, 4)),
    _type("real", ("0.5", 0.5), ("16777215", 16777215.0), ("16777214", 16777214.0)),
    _type(
        "float",
        ("1e-1", 0.1),
        ("1.7976931348623157e308", 1.7976931348623157e308),
        ("1.0000000000000002e0", 1 + 2**-52),
    ),
    _type("date", ("'0001-01-01'", date.min), ("'9999-12-31'", date.max)),
    _type("time", ("'23:59:59.999999'", time.max), ("'00:00:00'", time.min), digits=(0, 6)),
    _type("smalldatetime", ("'2079-06-06T23:59:00'", datetime(2079, 6, 6, 23, 59))),
    _type(
        "datetime",
        ("'1753-01-01T00:00:00.003'", datetime(1753, 1, 1, 0, 0, 0, 3000)),
        ("'9999-12-31T23:59:59.997'", datetime(9999, 12, 31, 23, 59, 59, 997000)),
        digits=(23, 3),
    ),
    _type(
        "datetime2",
        ("'0001-01-01T00:00:00'", datetime.min),
        ("'9999-12-31T23:59:59.999999'", datetime.max),
        digits=(0, 6),
    ),
    _type(
        "datetime2",
        HardValue(
            "'2024-02-29T01:02:03.1234567'",
            datetime(2024, 2, 29, 1, 2, 3, 123456),
            "DATEPART(NANOSECOND, {}) % 1000 = 700",
        ),
        digits=(0, 7),
    ),
    _type(
        "datetimeoffset",
        ("'2024-01-01T00:00:00.000001-13:45'", datetime(2024, 1, 1, 13, 45, 0, 1, UTC)),
        digits=(0, 6),
    ),
    _type(
        "uniqueidentifier",
        ("'00112233-4455-6677-8899-AABBCCDDEEFF'", UUID("00112233-4455-6677-8899-aabbccddeeff")),
    ),
    _type(
        "nvarchar", ("N''", ""), ("N' '", " "), ("N'a'", "a"), ("N'A'", "A"), ("N'名前😀'", "名前😀"), size=40
    ),
    _type("nchar", ("N'a'", "a  "), size=6),
    _type("nvarchar", (f"{_LONG} + N'a'", "é" * 9000 + "a"), (f"{_LONG} + N'b'", "é" * 9000 + "b"), size=-1),
    _in_code_page(_WESTERN, "Ã\x81n€"),
    _in_code_page(_CENTRAL, "A\x81BCłŚ"),
    _type("varbinary", ("0x", b""), ("0x00", b"\0"), ("0x00FF", b"\0\xff"), size=8),
    _type("binary", ("0x01", b"\1\0\0"), size=3),
    _type("xml", ("N'<a>é</a>'", "<a>é</a>"), size=-1),
    _type("sql_variant", ("CAST(1.5 AS decimal(3,1))", "1.5"), ("N'é'", "é"), size=8016),
    _type("hierarchyid", ("'/1/2.5/'", "/1/2.5/"), size=892),
)

# Keys that the server sorts otherwise than their text sorts, or takes for equal to another spelling.
HARD_KEYS: dict[tuple[SourceColumn, ...], tuple[tuple[str, ...], ...]] = {
    (SourceColumn("K", "bigint"),): tuple((f"{key}",) for key in (-(2**63) + 1, -1, 0, 2**31, 2**63 - 1)),
    (SourceColumn("K", "uniqueidentifier"),): tuple(
        (f"'{UUID(int=0xF << 8 * place)}'",) for place in (0, 5, 6, 9, 12, 15)
    ),
    (SourceColumn("K", "nvarchar", 20),): tuple(
        (f"N'{key}'",) for key in ("a", "B", "é", "a-b", "ab", "", "名")
    ),
    (SourceColumn("K", "varchar", 10, collation=_WESTERN),): tuple(
        (f"'{key}'",) for key in ("a", "B", "a-c", "ab", "_")
    ),
    (SourceColumn("K", "int"), SourceColumn("L", "datetime", 8, 23, 3)): tuple(
        (f"{tenant}", f"'2024-01-01T00:00:00.{tick}'")
        for tenant in (-1, 2, 10)
        for tick in ("000", "003", "007")
    ),
}
