"""Every line of Postgres SQL that touches users' tables."""

from typing import TYPE_CHECKING

from table_sync.lazy import on_first_use

if TYPE_CHECKING:
    from table_sync.target.connection import open_target
    from table_sync.target.url import parse_target_url
else:
    __getattr__ = on_first_use(__name__)

__all__ = [
    "open_target",
    "parse_target_url",
]
