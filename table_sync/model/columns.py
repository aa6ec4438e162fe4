"""Tables and columns of both sides, as plain values."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal

from table_sync.model.names import display_name

WHOLE_RANGES = {
    "bit": (0, 1),
    "tinyint": (0, 255),
    "smallint": (-(2**15), 2**15 - 1),
    "int": (-(2**31), 2**31 - 1),
    "bigint": (-(2**63), 2**63 - 1),
}


class Family(Enum):
    """Types whose values compare with each other."""

    BOOLEAN = auto()
    INTEGER = auto()
    DECIMAL = auto()
    FLOAT = auto()
    TEXT = auto()
    DATE = auto()
    TIME = auto()
    TIMESTAMP = auto()
    INSTANT = auto()
    UUID = auto()
    BINARY = auto()


def _families(**names: str) -> dict[str, Family]:
    return {name: Family[family] for family, listed in names.items() for name in listed.split()}


_SOURCE_FAMILIES = _families(
    BOOLEAN="bit",
    INTEGER="tinyint smallint int bigint",
    DECIMAL="decimal numeric money smallmoney",
    FLOAT="real float",
    TEXT="char varchar nchar nvarchar sysname text ntext xml sql_variant hierarchyid geography geometry",
    DATE="date",
    TIME="time",
    TIMESTAMP="datetime datetime2 smalldatetime",
    INSTANT="datetimeoffset",
    UUID="uniqueidentifier",
    BINARY="binary varbinary image rowversion",
)
_TARGET_FAMILIES = _families(
    BOOLEAN="bool",
    INTEGER="int2 int4 int8",
    DECIMAL="numeric",
    FLOAT="float4 float8",
    TEXT="text varchar bpchar citext",
    DATE="date",
    TIME="time",
    TIMESTAMP="timestamp",
    INSTANT="timestamptz",
    UUID="uuid",
    BINARY="bytea",
)
_UNBOUNDED = ("text", "ntext", "image", "xml", "geography", "geometry")


@dataclass(frozen=True, order=True)
class TableName:
    schema: str
    table: str

    def __str__(self) -> str:
        return display_name(self.schema, self.table)


@dataclass(frozen=True)
class SourceColumn:
    name: str
    type: str
    # In bytes; -1 for (max).
    size: int = 0
    precision: int = 0
    scale: int = 0
    nullable: bool = True
    is_identity: bool = False
    collation: str | None = None
    # For a piece of a time that Postgres's types have no room for: the time column's name, and which piece.
    part_of: str | None = None
    part: Literal["offset", "ns"] | None = None
    # Its number in its table, which a rename keeps and no later column gets. None in a view.
    id: int | None = None

    @property
    def family(self) -> Family | None:
        return _SOURCE_FAMILIES.get(self.type)

    @property
    def is_unbounded(self) -> bool:
        return self.size == -1 or self.type in _UNBOUNDED

    @property
    def is_whole_number(self) -> bool:
        return self.family is Family.INTEGER or (self.type in ("decimal", "numeric") and self.scale == 0)

    @property
    def length(self) -> int | None:
        """The declared length of a character or binary type."""
        if self.is_unbounded or self.type not in (
            "char",
            "varchar",
            "nchar",
            "nvarchar",
            "binary",
            "varbinary",
        ):
            return None
        return self.size // 2 if self.type.startswith("n") else self.size

    @property
    def declared(self) -> str:
        """The type as T-SQL spells it."""
        if self.type in ("decimal", "numeric"):
            return f"{self.type}({self.precision},{self.scale})"
        if self.type in ("time", "datetime2", "datetimeoffset"):
            return f"{self.type}({self.scale})"
        if self.type.endswith(("char", "binary")):
            return f"{self.type}({self.length or 'max'})"
        return self.type


@dataclass(frozen=True)
class SourceIndex:
    name: str
    columns: tuple[str, ...]
    descending: tuple[bool, ...]
    is_primary_key: bool
    is_unique: bool
    is_filtered: bool
    # CLUSTERED and NONCLUSTERED are B-trees; the others have no counterpart in Postgres.
    kind: str


@dataclass(frozen=True)
class SourceTable:
    database: str
    name: TableName
    columns: tuple[SourceColumn, ...]
    indexes: tuple[SourceIndex, ...]
    is_view: bool = False
    # The columns for which the server would hand this login other values than it stores, and why.
    obscured: tuple[tuple[str, str], ...] = ()
    # Tells its database from another of that name, and from a restored one.
    origin: str = field(default="", compare=False)
    # Such a server hashes only 8,000 bytes, and prints at most 16 digits of a float.
    is_before_2016: bool = False
    # A table that is made again under the same name gets another.
    id: int | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"{display_name(self.database)}.{self.name}"

    @property
    def primary_key(self) -> tuple[str, ...]:
        return next((index.columns for index in self.indexes if index.is_primary_key), ())

    def column(self, name: str) -> SourceColumn:
        return next(column for column in self.columns if column.name == name)

    def is_unique(self, names: tuple[str, ...]) -> bool:
        whole = (index for index in self.indexes if index.is_unique and not index.is_filtered)
        return any(set(index.columns) <= set(names) for index in whole)

    def is_indexed(self, name: str) -> bool:
        return any(index.columns[:1] == (name,) and not index.is_filtered for index in self.indexes)


@dataclass(frozen=True)
class TargetColumn:
    name: str
    # The name in pg_type, of the base type for a domain; "enum" for every enum.
    type: str
    # As Postgres prints it, with and without its length or precision.
    declared: str
    cast: str
    modifier: int = -1
    nullable: bool = True
    has_default: bool = False
    is_generated: bool = False
    is_identity: bool = False
    sequence: str | None = None
    is_always_identity: bool = False
    # The database's, as Postgres names it.
    encoding: str = "UTF8"
    comment: str | None = None
    # The check by which rowferry gives it the source's length or range.
    type_check: str | None = None
    # Its collation, if that is a nondeterministic one.
    icu: TableName | None = None
    # The user's views and policies, which keep Postgres from changing its type.
    used_by: tuple[str, ...] = ()

    @property
    def family(self) -> Family | None:
        return _TARGET_FAMILIES.get(self.type)

    @property
    def ignores_case(self) -> bool:
        """Or accents: its `=` takes some different texts for equal."""
        return self.type == "citext" or self.icu is not None

    @property
    def length(self) -> int | None:
        has_length = self.type in ("varchar", "bpchar", "citext") and self.modifier >= 0
        return self.modifier - 4 if has_length else None

    @property
    def scale(self) -> int | None:
        """Digits kept after the point, of a number or of seconds. None when any number is."""
        if self.family is Family.INTEGER:
            return 0
        if self.type == "numeric" and self.modifier >= 0:
            # Eleven bits, signed: numeric(5,-2) rounds to hundreds.
            return (((self.modifier - 4) & 0x7FF) ^ 1024) - 1024
        if self.family in (Family.TIME, Family.TIMESTAMP, Family.INSTANT):
            return self.modifier if self.modifier >= 0 else 6
        return None


@dataclass(frozen=True)
class TargetTable:
    name: TableName
    oid: int
    columns: tuple[TargetColumn, ...]
    # The columns of each index that covers all rows, and whether it is unique.
    indexes: tuple[tuple[tuple[str, ...], bool], ...]
    hides_rows: bool
    # The columns on either end of each foreign key from the table to itself.
    self_references: tuple[tuple[tuple[str, ...], tuple[str, ...]], ...]

    @property
    def refers_to_itself(self) -> bool:
        return bool(self.self_references)

    def is_unique(self, names: tuple[str, ...]) -> bool:
        return any(unique and set(columns) <= set(names) for columns, unique in self.indexes)

    def is_indexed(self, names: tuple[str, ...]) -> bool:
        return any(columns[0] in names for columns, _ in self.indexes)
