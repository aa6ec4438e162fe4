"""What the caller of a pass asks for."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class PassOptions:
    # Check every range, not only the newest and a rotating share.
    full: bool = False
    # Also bring back rows that were changed in the target or deleted from it.
    repair: bool = False
    allow_deletes: bool = False
    # With `allow_deletes`: the consent covers this many rows. None is any number.
    most_deletes: int | None = None
    # The source holds other or older data than the record knows, and that is meant.
    new_source: bool = False
    # The answers for a target that has lost rows, where that could be an erasure or an accident.
    refill: bool = False
    keep_erased: bool = False
    # Mends just these keys, and looks for no other change.
    only_keys: "pa.Array | None" = None
    time_limit_seconds: float | None = None
    # How long to wait for one of the ROWFERRY_MAX_PASSES slots; None is as long as it takes.
    wait_seconds: float | None = None
    # Waits for a running pass of the same worker, where others raise.
    waits_for_holder: bool = False
    run_id: str | None = None
    # The caller writes the pass into Dagster's history itself.
    in_dagster: bool = False
