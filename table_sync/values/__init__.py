"""Whether and how a source value fits a target column. Pure functions over Arrow arrays."""

from typing import TYPE_CHECKING

from table_sync.lazy import on_first_use

if TYPE_CHECKING:
    from table_sync.values.times import find_zone
else:
    __getattr__ = on_first_use(__name__)

__all__ = [
    "find_zone",
]
