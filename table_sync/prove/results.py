"""What a proof is asked, and what it reports. The field names are the JSON keys of the command."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import Field

from table_sync.model.counts import counted
from table_sync.model.remedies import Remedy
from table_sync.model.results import Report

Kind = Literal["procedure", "function", "trigger", "view", "query"]
# With what needs action first. What is unclear differs, but on tables that don't hold the same rows.
Outcome = Literal["differs", "unclear", "agrees", "not_run", "by_hand", "excluded", "proved"]
WORDS: dict[Outcome, str] = {
    "differs": "differs",
    "unclear": "unclear",
    "agrees": "agrees so far",
    "not_run": "not run",
    "by_hand": "by hand",
    "excluded": "excluded",
    "proved": "proved",
}


@dataclass(frozen=True)
class ProveOptions:
    # The source is a restored copy, and the target a move of it. So what writes may run too.
    scratch: bool = False
    seed: int = 0
    # That are made up for one routine.
    most_calls: int = 200
    # For one call on one server.
    seconds: int = 10
    # Of one call's answer, and of a table that it writes.
    most_rows: int = 100_000


class Side(Report):
    call: str
    # The call, ready to paste: inside a transaction that is rolled back, and behind the version that it needs.
    script: str
    answer: list[str]


class Difference(Report):
    what: str
    original: Side
    postgres: Side


class Judged(Report):
    name: str
    kind: Kind
    outcome: Outcome
    reason: str | None = None
    remedies: tuple[Remedy, ...] = ()
    # Those on which both servers agreed, and of these, those that failed on both.
    calls: int = 0
    calls_failed: int = 0
    # They met a limit, or the original's answer was no fixed one.
    calls_undecided: int = 0
    # That those calls returned or wrote.
    rows: int = 0
    # Of the original, as SQL Server ran it.
    statements: int = 0
    lines_not_run: list[int] = Field(default_factory=list)
    # Where Postgres took at least ten times as long.
    times_slower: int | None = None
    difference: Difference | None = None
    # Of a query: its text, and its Postgres version.
    original: str | None = None
    postgres: str | None = None
    # A digest of the first call that differed, and those of the calls that agreed.
    differing_call: str | None = Field(default=None, exclude=True)
    agreeing_calls: frozenset[str] = Field(default=frozenset(), exclude=True)

    @property
    def word(self) -> str:
        return WORDS[self.outcome]

    @property
    def findings(self) -> str:
        lines = ", ".join(map(str, self.lines_not_run))
        noun = "lines" if len(self.lines_not_run) > 1 else "line"
        sentences = (
            self.difference and self.difference.what,
            self.reason,
            lines and f"Never ran on SQL Server, or never with a row: {noun} {lines} of the original.",
            self.times_slower and f"It is {self.times_slower:,} times slower on Postgres.",
        )
        return " ".join(each for each in sentences if isinstance(each, str) and each)

    @property
    def seen(self) -> str:
        """How much the verdict rests on."""
        rows = counted(self.rows)
        if self.kind == "view":
            return rows
        extras = ((self.calls_failed, "failed alike"), (self.calls_undecided, "more undecided"))
        aside = ", ".join(f"{count:,} {what}" for count, what in extras if count)
        return f"{counted(self.calls, 'call')}{f' ({aside})' if aside else ''}, {rows}"


class Proving(Report):
    database: str
    made_at: datetime
    scratch: bool
    seed: int
    # What needs action first.
    judged: list[Judged]
    counts: dict[Outcome, int]
    # What a rollback left changed.
    notes: list[str] = Field(default_factory=list)
    verdicts_file: str | None = None

    @property
    def summary(self) -> str:
        return ", ".join(
            f"{WORDS[outcome]}: {count:,}" for outcome, count in self.counts.items()
        ).capitalize()

    @property
    def has_differences(self) -> bool:
        return any(outcome in self.counts for outcome in ("differs", "unclear"))
