"""One pass."""

from typing import TYPE_CHECKING

from table_sync.lazy import on_first_use

if TYPE_CHECKING:
    from table_sync.sync.load.lanes import help_load
    from table_sync.sync.passes import refuse_sealed, run_pass
    from table_sync.sync.state.options import PassOptions
else:
    __getattr__ = on_first_use(__name__)

__all__ = [
    "PassOptions",
    "help_load",
    "refuse_sealed",
    "run_pass",
]
