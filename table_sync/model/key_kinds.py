"""The two kinds of key. `source.keys` and `target.keys` give each its SQL."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import pyarrow as pa

from table_sync.model.columns import Family, SourceColumn
from table_sync.model.keys import Key
from table_sync.model.pairs import Pair

_BIGINT_DIGITS = 18


@dataclass(frozen=True)
class KeyKind(ABC):
    columns: tuple[SourceColumn, ...]
    arrow_type: ClassVar[pa.DataType]
    # Whether Postgres and Python order these keys as the source does, so that a span means the same to all.
    is_ordered_alike: ClassVar[bool]

    def array(self, keys: Sequence[Key]) -> pa.Array:
        return pa.array(keys, self.arrow_type)

    @property
    @abstractmethod
    def spelling(self) -> list[str]:
        """Whatever decides a key's stored form and its order."""


class NumberKey(KeyKind):
    """One whole number on both sides."""

    arrow_type = pa.int64()
    is_ordered_alike = True

    @property
    def spelling(self) -> list[str]:
        return []


class TextKey(KeyKind):
    """Any other key: composite, GUID, text or time, held as the text of its parts."""

    arrow_type = pa.large_string()
    is_ordered_alike = False

    @property
    def spelling(self) -> list[str]:
        return [f"{column.type} {column.scale} {column.collation}" for column in self.columns]


def kind_of(key: Sequence[Pair], *, is_mirror: bool) -> KeyKind:
    (first, *others) = key
    is_number = first.source.is_whole_number and first.target.family in (Family.INTEGER, Family.DECIMAL)
    may_overflow = first.source.family is Family.DECIMAL and first.source.precision > _BIGINT_DIGITS
    kind = NumberKey if is_number and not others and not (may_overflow and is_mirror) else TextKey
    return kind(tuple(pair.source for pair in key))
