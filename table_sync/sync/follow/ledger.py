"""Keeps the record of some ranges in step with what is written to the target, one transaction at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from table_sync.model import fingerprints
from table_sync.model.keys import KEY, Key, among, listing_of, with_other_marks
from table_sync.model.set_aside import SetAside
from table_sync.planning.sides import Sides
from table_sync.registry import key_ranges, rows_set_aside
from table_sync.registry.key_ranges import Contents
from table_sync.sync.follow.findings import Finding
from table_sync.sync.state.recorder import Recorder
from table_sync.target.range_counts import count_ranges


@dataclass
class Account:
    """One range while it is mended."""

    finding: Finding
    contents: Contents
    # As stored. It moves with each row that is written by key, and is None while a whole range is at work.
    fingerprint: str | None
    rows_gained: int = 0
    refused: set[Key] = field(default_factory=set)
    # Whether every row was written as the listing showed it.
    is_as_listed: bool = True

    @staticmethod
    def of(finding: Finding) -> "Account":
        return Account(finding, finding.contents, finding.range.fingerprint)


# For each range at work, the keys that one step may touch.
Shares = Sequence[tuple[Account, pa.Array]]


@dataclass(frozen=True)
class Ledger:
    sides: Sides
    recorder: Recorder

    def enter(
        self,
        shares: Shares,
        done: pa.Array,
        now_held: pa.RecordBatch,
        refused: Sequence[SetAside],
        *,
        are_gone: bool = False,
    ) -> None:
        """In the write's own transaction. `done` were written or deleted, and `now_held` lists the written."""
        connection, worker_id = self.recorder.connection, self.recorder.worker_id
        changes, released = {}, []
        for account, keys in shares:
            own, range_id = among(listing_of(keys), done)[KEY], account.finding.range.id
            wanted = set(keys.to_pylist()) if refused else set()
            rows = [row for row in refused if row.key in wanted]
            if len(own) or rows:
                changes[range_id] = self._entered(account, own, among(now_held, own), rows)
                released += among(listing_of(account.finding.set_aside), own)[KEY].to_pylist()
                rows_set_aside.add(connection, worker_id, range_id, rows, are_gone=are_gone)
        key_ranges.change_ranges(connection, changes)
        rows_set_aside.release(connection, worker_id, released)
        self.recorder.lease.renew(connection)

    def close(self, accounts: Sequence[Account]) -> None:
        """Releases the rows that are no longer refused, and stores the ranges that were listed as checked."""
        whole = [each for each in accounts if each.finding.keys is None]
        counts = count_ranges(
            self.sides.target, [(each.finding.range.span, len(each.contents.delivered)) for each in whole]
        )
        changes = {
            each.finding.range.id: self._checked(each, count)
            for each, count in zip(whole, counts, strict=True)
        }
        released: list[Key] = []
        for account in accounts:
            finding = account.finding
            released += (free := set(finding.set_aside.to_pylist()) - account.refused)
            if finding.keys is not None and (
                free or len(among(listing_of(account.contents.gaps), finding.keys))
            ):
                changes[finding.range.id] = {"fingerprint": None, "source_count": finding.source_count}
        if changes:
            with self.recorder.recording() as connection:
                rows_set_aside.release(connection, self.recorder.worker_id, released)
                key_ranges.change_ranges(connection, changes)

    def _entered(
        self, account: Account, done: pa.Array, now_held: pa.RecordBatch, refused: Sequence[SetAside]
    ) -> dict[str, object]:
        finding, was_held = account.finding, among(account.contents.delivered, done)
        account.refused |= {row.key for row in refused}
        if (
            self.sides.plan.is_mirror
            and finding.keys is None
            and len(with_other_marks(now_held, finding.listing))
        ):
            account.is_as_listed = False
        # The fingerprint includes rows set aside, whose marks the record doesn't have.
        is_same_backlog = account.refused <= set(finding.set_aside.to_pylist()) and not len(
            among(listing_of(finding.set_aside), done)
        )
        if finding.keys is None or not is_same_backlog:
            account.fingerprint = None
        if not len(done):
            return {"fingerprint": account.fingerprint, "source_count": finding.source_count}
        if account.fingerprint is not None:
            sums = self.sides.reader.fingerprint_of
            rest = fingerprints.taken_from(account.fingerprint, sums(was_held))
            account.fingerprint = fingerprints.added(rest, sums(now_held))
        account.contents = account.contents.after(done, now_held)
        account.rows_gained += len(now_held) - len(was_held)
        return key_ranges.stored(account.contents) | {
            "fingerprint": account.fingerprint,
            "source_count": finding.source_count,
            "target_count": max(0, finding.range.target_count + account.rows_gained),
        }

    def _checked(self, account: Account, target_count: int) -> dict[str, object]:
        finding, contents = account.finding, account.contents
        values: dict[str, object] = {
            "fingerprint": self.sides.reader.fingerprint_of(finding.listing)
            if account.is_as_listed
            else None,
            "source_count": len(finding.listing),
            "target_count": target_count,
            "checked_at": self.recorder.lease.started_at,
        }
        if len(contents.gaps) and self.sides.plan.settings.gaps != "leave":
            values |= key_ranges.stored(
                Contents(contents.delivered, among(finding.listing, contents.gaps)[KEY])
            )
        refused = finding.plan.key_kind.array(list(account.refused))
        if finding.range.unfilled_columns and not len(among(contents.delivered, refused)):
            values["columns_filled"] = len(finding.range.unfilled_columns)
        return values
