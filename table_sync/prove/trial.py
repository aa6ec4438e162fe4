"""Makes the calls of one routine or query until one differs, and counts what they show."""

import hashlib
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cache, cached_property, partial
from itertools import chain, islice

from table_sync.prove import answers
from table_sync.prove.answers import Answer, Mismatch, Rules, Undecided
from table_sync.prove.arguments import Arguments, Progress
from table_sync.prove.firing import Firings
from table_sync.prove.original import CutShort
from table_sync.prove.postgres import TooMuch
from table_sync.prove.relations import Pairing, picks_spellings
from table_sync.prove.results import Difference, Judged, Side
from table_sync.prove.scanning import word_at
from table_sync.prove.servers import Servers
from table_sync.prove.source_calls import SourceCalls
from table_sync.prove.subjects import Call, Subject, original_call, postgres_call
from table_sync.prove.tracing import SAW_AN_ERROR
from table_sync.prove.transactions import END_OF_WRAPPING
from table_sync.tsql.times import CLOCKS

_CLOCKS = ("CURRENT_TIMESTAMP", *map(str.upper, CLOCKS))
# The transaction around the call is doomed, where the call alone would have had none.
_DOOMED = ("3930", "3998", "6401")
_BROKEN_RULES = ("547", "2601", "2627")
_TABLE_EXISTS = "42P07"
_MOST_CUT_SHORT, _MOST_SHRINKING = 3, 25
_SLOWER, _NOTICEABLE_SECONDS = 10, 0.1


class _Accepted(Undecided):
    """The original went on after an error that it never looked at. That is the one difference that is accepted."""


@dataclass(frozen=True)
class _Pair:
    """One call's answers."""

    original: Answer
    postgres: Answer
    mismatch: Mismatch | None
    # No plainer call and no second try would show it better.
    is_final: bool = False


@dataclass
class _Tally:
    ran: set[int] = field(default_factory=set)
    agreeing: set[str] = field(default_factory=set)
    failed: int = 0
    undecided: int = 0
    cut_short: int = 0
    rows: int = 0
    says_something: bool = False
    seconds: tuple[float, float] = (0, 0)


class Trial:
    """The calls of one subject."""

    def __init__(self, servers: Servers, subject: Subject, tables: Sequence[Pairing]) -> None:
        self._servers, self._subject, self._tables = servers, subject, tables
        self._effects, self._tally = subject.effects, _Tally()
        self._source = SourceCalls(servers, subject, tables)
        self._signature = servers.postgres.signature(subject)
        self._outline = self._source.outline
        is_temporal = any(servers.inspector.tables[name].period for name in subject.effects.written)
        self._reads_clock = is_temporal or not subject.effects.words.isdisjoint(_CLOCKS)
        self._makes_tables = bool(re.search(r"\bTEMP(ORARY)?\s+TABLE", subject.version, re.IGNORECASE))

    def run(self) -> Judged:
        progress, tally = Progress([]), self._tally
        for call in self._calls(progress):
            try:
                pair = self._once_more(call, self._try(call))
                if pair.mismatch:
                    return self._differing(call, pair)
                self._count(call, pair, progress)
            except _Accepted:
                continue
            except Undecided as error:
                tally.undecided += 1
                tally.cut_short += isinstance(error, CutShort)
            if tally.cut_short >= _MOST_CUT_SHORT:
                break
        return self._agreeing()

    def _calls(self, progress: Progress) -> Iterator[Call]:
        servers, subject, most = self._servers, self._subject, self._servers.options.most_calls
        if subject.kind == "trigger":
            name = self._effects.codes[0].name
            table = servers.inspector.routines[name].table if name else None
            assert table is not None
            made_up = Firings(subject, servers.pairing(table), servers.samples, servers.options.seed).calls()
        else:
            made_up = self._arguments.calls(progress, most)
        return islice(_distinct(chain(subject.calls, made_up)), most + len(subject.calls))

    @cached_property
    def _arguments(self) -> Arguments:
        return Arguments(self._subject, self._servers.samples, self._servers.options.seed)

    @cached_property
    def _rules(self) -> Rules:
        effects, servers = self._effects, self._servers
        columns = (
            column.name
            for name in effects.named
            if name in servers.move.pairings or name in servers.inspector.views
            for column in servers.samples.table(name).columns
        )
        given = (
            each.text
            for code in effects.codes
            for place, each in enumerate(code.tokens)
            if word_at(code.tokens, place + 1) != "("
        )
        groups = picks_spellings(servers.definitions(self._subject)) and effects.words.isdisjoint(
            ("UPPER", "LOWER")
        )
        returns = effects.codes[0].routine.returns if effects.codes[0].routine else None
        spellings = defaultdict(set)
        for name in chain(columns, given, (each.text for each in returns.table) if returns else ()):
            spellings[name.casefold()].add(name)
        return Rules(
            replace(servers.move.leeway, ignores_spelling=groups and self._servers.ignores_case),
            servers.move.style,
            spellings,
            effects.strings,
            repeats_errors="ERROR_MESSAGE" in effects.words,
            goes_on="@@ERROR" in effects.words,
            sets_identities="IDENTITY_INSERT" in effects.words,
        )

    def _try(self, call: Call) -> _Pair:
        """A difference counts only if the call, made again, shows that it is no clock's and no new value's."""
        first = self._pair(call)
        if not first.mismatch or first.is_final:
            return first
        began = self._servers.postgres.began
        if self._reads_clock and time.monotonic() - began > 1:
            self._servers.postgres.begin(self._subject.installs)
        again = self._pair(call)
        if not again.mismatch or again.is_final:
            return again
        new = (
            answers.new_values(again.original, first.original),
            answers.new_values(again.postgres, first.postgres),
        )
        if found := self._mismatch(call, again.original, again.postgres, new):
            self._require_telling(call, first.original, again, new[0])
        return replace(again, mismatch=found)

    def _once_more(self, call: Call, pair: _Pair) -> _Pair:
        """A temporary table ends with its procedure. In Postgres it stays, which the rollbacks would hide."""
        if (
            not self._makes_tables
            or pair.mismatch
            or pair.postgres.failures
            or not pair.original.says_something
        ):
            return pair
        second, self._makes_tables = self._postgres(call, twice=True), self._tally.rows == 0
        if [each.code for each in second.failures] != [_TABLE_EXISTS]:
            return pair
        return _Pair(
            pair.original,
            second,
            Mismatch("A second call in the same transaction fails on Postgres."),
            is_final=True,
        )

    def _pair(self, call: Call) -> _Pair:
        original = self._source.answer(call)
        try:
            postgres = self._postgres(call)
        except TooMuch as error:
            if original.seconds * _SLOWER > self._servers.options.seconds:
                raise
            return _Pair(original, Answer(), Mismatch(str(error)), is_final=True)
        return _Pair(original, postgres, self._mismatch(call, original, postgres, (set(), set())))

    def _mismatch(
        self, call: Call, original: Answer, postgres: Answer, new: tuple[set[object], set[object]]
    ) -> Mismatch | None:
        leeway = replace(
            self._rules.leeway, clock=self._servers.clock() if self._reads_clock else None, new=new
        )
        rankings = cache(partial(self._source.rankings, call, len(original.sets)))
        return answers.mismatch(
            original, postgres, replace(self._rules, leeway=leeway, ranking=lambda place: rankings()(place))
        )

    def _require_telling(self, call: Call, first: Answer, again: _Pair, new: set[object]) -> None:
        """Raises where the difference isn't the version's."""
        original, postgres = again.original, again.postgres
        codes = {each.code for each in original.failures}
        if codes.intersection(_DOOMED) or (
            original.is_unwrapped and not self._source.wrapping.rolls_back_alike and not codes
        ):
            raise Undecided
        if (
            codes.intersection(_BROKEN_RULES)
            and not postgres.failures
            and any(each.lacking for each in self._tables)
        ):
            raise Undecided
        is_untested = (
            self._rules.goes_on
            and any(not each.is_raised for each in original.failures[:1])
            and bool(postgres.failures)
        )
        if (
            is_untested
            and postgres.failures[0].code[0] == "2"
            and SAW_AN_ERROR not in self._source.traced(call, {SAW_AN_ERROR}, original)
        ):
            raise _Accepted
        if first.failures or original.failures:
            return
        clock = replace(self._servers.clock(), skew=timedelta(), span=timedelta(hours=1))
        leeway = replace(self._rules.leeway, clock=clock, new=(new, answers.new_values(first, original)))
        # The original differs from itself.
        if answers.mismatch(original, first, Rules(leeway, names={})):
            raise Undecided

    def _postgres(self, call: Call, *, twice: bool = False) -> Answer:
        sequences = self._servers.move.sequences
        numbers = {
            sequences[name]: each
            for name, each in self._servers.counters.next_numbers.items()
            if name in sequences
        }
        text = postgres_call(self._subject, call, self._signature)
        return self._servers.postgres.answer(self._subject, self._signature, text, numbers, twice=twice)

    def _count(self, call: Call, pair: _Pair, progress: Progress) -> None:
        tally, original = self._tally, pair.original
        has_failed = bool(pair.postgres.failures)
        is_fruitful = not has_failed and original.says_something
        ran = self._ran(call, original, has_failed) - tally.ran
        progress.fruitful += [call] * (is_fruitful * (1 + 3 * bool(ran)) or bool(ran))
        tally.ran |= ran
        tally.agreeing.add(self._digest(call))
        tally.failed += has_failed
        tally.rows += 0 if has_failed else original.rows
        tally.says_something |= is_fruitful
        tally.seconds = (tally.seconds[0] + original.seconds, tally.seconds[1] + pair.postgres.seconds)
        progress.is_covered = not self._not_run

    @property
    def _not_run(self) -> set[int]:
        return set(self._outline.numbers.values()) - self._tally.ran

    def _ran(self, call: Call, original: Answer, has_failed: bool) -> set[int]:
        """The original's statements that this call has shown to work alike."""
        credit = partial(self._outline.credited, answer=original, has_failed=has_failed)
        is_deliberate = any(each.is_raised for each in original.failures) or "THROW" in self._effects.words
        if not (hoped := credit(self._not_run)) or (has_failed and not is_deliberate):
            return set()
        if not original.failures and (evident := self._outline.evident(original)) is not None:
            return credit(evident)
        return credit(self._source.traced(call, hoped, original))

    def _differing(self, call: Call, pair: _Pair) -> Judged:
        first = call
        if not (call.firing or pair.is_final):
            call, pair = self._shrunk(call, pair)
        assert pair.mismatch
        difference = Difference(
            what=pair.mismatch.what,
            original=self._original_side(call, answers.shown(pair.original, pair.mismatch.missing)),
            postgres=self._postgres_side(call, answers.shown(pair.postgres, pair.mismatch.extra)),
        )
        lacking = [name for each in self._tables for name in each.lacking]
        reason = f"The target lacks {', '.join(lacking)}, which may be why." if lacking else None
        return self._judged("differs", reason).model_copy(
            update={"difference": difference, "differing_call": self._digest(first)}
        )

    def _original_side(self, call: Call, answer: list[str]) -> Side:
        text = original_call(self._subject, call)
        wrapped = "\n".join([self._source.wrapping.begin, text, "GO", END_OF_WRAPPING])
        return Side(call=text, script=text if self._effects.only_reads else wrapped, answer=answer)

    def _postgres_side(self, call: Call, answer: list[str]) -> Side:
        text = postgres_call(self._subject, call, self._signature)
        installs = (statement for each in self._subject.installs for statement in each.ways[0])
        return Side(call=text, script="\n".join(["BEGIN;", *installs, text, "ROLLBACK;"]), answer=answer)

    def _shrunk(self, call: Call, pair: _Pair) -> tuple[Call, _Pair]:
        tries = iter(range(_MOST_SHRINKING))
        while True:
            for plainer, _ in zip(self._arguments.simpler(call), tries, strict=False):
                try:
                    found = self._try(plainer)
                except Undecided:
                    continue
                if found.mismatch and pair.mismatch and found.mismatch.what == pair.mismatch.what:
                    call, pair = plainer, found
                    break
            else:
                return call, pair

    def _agreeing(self) -> Judged:
        tally = self._tally
        if not tally.says_something:
            return self._judged("agrees", "No call returned or wrote anything, which proves nothing.")
        if self._not_run:
            return self._judged("agrees", self._source.copy_failure)
        if tally.cut_short >= _MOST_CUT_SHORT:
            return self._judged(
                "agrees", "Its calls were stopped early, as several met the limit of time or rows."
            )
        if unsettled := tally.undecided - tally.cut_short:
            return self._judged(
                "agrees", f"On {unsettled:,} of its calls the answers differ, and the version may not be why."
            )
        return self._judged("proved", None)

    def _judged(self, outcome: str, reason: str | None) -> Judged:
        tally, (source_seconds, target_seconds) = self._tally, self._tally.seconds
        is_slow = target_seconds >= max(_SLOWER * source_seconds, _NOTICEABLE_SECONDS) and source_seconds > 0
        return Judged.model_validate(
            {
                "name": self._subject.name,
                "kind": self._subject.kind,
                "outcome": outcome,
                "reason": reason,
                "calls": len(tally.agreeing),
                "calls_failed": tally.failed,
                "calls_undecided": tally.undecided,
                "rows": tally.rows,
                "statements": len(self._outline.numbers),
                "lines_not_run": self._outline.lines_of(self._not_run) if outcome != "differs" else [],
                "times_slower": int(target_seconds / source_seconds) if is_slow else None,
                "agreeing_calls": tally.agreeing,
            }
        )

    def _digest(self, call: Call) -> str:
        return hashlib.sha256(original_call(self._subject, call).encode(errors="replace")).hexdigest()[:16]


def _distinct(calls: Iterable[Call]) -> Iterator[Call]:
    seen = set()
    for call in calls:
        if repr(call) not in seen:
            seen.add(repr(call))
            yield call
