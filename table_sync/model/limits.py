"""The sizes and thresholds that the engine works by."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    # Reading and writing.
    batch_rows: int = 50_000
    # A mirror reads a whole range's marks again for one changed row, so its ranges are smaller.
    mirror_batch_rows: int = 10_000
    batch_bytes: int = 8 * 2**20
    target_page_rows: int = 250_000
    rows_per_delete: int = 500

    # Loading. A load is split when it has at least two ranges of `load_range_rows`.
    load_range_rows: int = 100_000
    most_lanes: int = 6
    most_newly_set_aside: int = 1000
    retry_pauses_seconds: tuple[float, ...] = (0.5, 1.5, 4.0)

    # Following changes.
    rows_checked_every_pass: int = 1_000_000
    deletes_without_asking: int = 1000

    # Verifying.
    sample_keys: int = 20
    # Beyond this many, differences are no accident of timing, and are counted without a second look.
    differences_looked_at_again: int = 50_000
    # How far below the source's last key append mode watches for rows that commit late.
    newest_keys_watched: int = 50_000
