"""Comparing every value."""

from typing import TYPE_CHECKING

from table_sync.lazy import on_first_use

if TYPE_CHECKING:
    from table_sync.verify.extra_rows import delete_extra
    from table_sync.verify.results import Verification
    from table_sync.verify.verification import verify, verify_all
else:
    __getattr__ = on_first_use(__name__)

__all__ = [
    "Verification",
    "delete_extra",
    "verify",
    "verify_all",
]
