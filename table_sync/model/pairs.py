"""A source column with its target, and the choices that decide its values."""

from dataclasses import dataclass
from zoneinfo import ZoneInfo

from table_sync.model.columns import Family, SourceColumn, TargetColumn
from table_sync.model.workers import Dst


@dataclass(frozen=True)
class Pair:
    source: SourceColumn
    target: TargetColumn

    @property
    def wire_type(self) -> str:
        """The Postgres type in whose binary form the values travel."""
        as_digits = self.source.family is Family.FLOAT and self.target.family in (
            Family.INTEGER,
            Family.DECIMAL,
        )
        return "text" if as_digits or self.target.family in (Family.TEXT, None) else self.target.type

    @property
    def needs_parsing(self) -> bool:
        """Whether Postgres has to read the value from text, and so may refuse it."""
        return self.wire_type == "text" and self.target.family is not Family.TEXT

    @property
    def copies_straight(self) -> bool:
        """Whether COPY into the table itself reads the wire's form."""
        return not self.needs_parsing or self.target.type in ("enum", "json", "jsonb")

    @property
    def needs_zone(self) -> bool:
        return self.target.family is Family.INSTANT and self.source.family is not Family.INSTANT


@dataclass(frozen=True)
class Choices:
    zone: ZoneInfo | None = None
    dst: Dst | None = None
    strip_nul: bool = False
