"""Asks several things of the catalogue in one round trip, where a server may lack the answer to some."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from table_sync.source.errors import NoSuchName, NotPermitted, SourceSaidNo
from table_sync.source.server import Rows, Session
from table_sync.source.sql import Sql


@dataclass(frozen=True)
class Question:
    """A SELECT, and others with the same columns for a server that can't answer it. None gives no rows."""

    statement: str
    fallbacks: tuple[str | None, ...] = ()


def optional(statement: str, *fallbacks: str) -> Question:
    return Question(statement, (*fallbacks, None))


def unicode(expression: str) -> str:
    """A name that no code page has touched."""
    return f"CAST({expression} AS nvarchar(128))"


def ask(session: Session, questions: Sequence[Question], *declarations: Sql) -> list[Rows]:
    """`declarations` set the variables that the questions use."""
    lacking: set[str] = session.server.known.setdefault((session.database, Question), set())
    forms = [[f for f in (q.statement, *q.fallbacks) if f not in lacking] for q in questions]
    firsts = [options[0] for options in forms]
    try:
        answers = iter(session.results([*declarations, *(Sql(first) for first in firsts if first)]))
    except (SourceSaidNo, NotPermitted):
        return [_first_answer(session, options, declarations, lacking) for options in forms]
    return [next(answers) if first else [] for first in firsts]


def _first_answer(
    session: Session, forms: Sequence[str | None], declarations: Sequence[Sql], lacking: set[str]
) -> Rows:
    form, *others = forms
    if form is None:
        return []
    try:
        return session.results([*declarations, Sql(form)])[0]
    except (SourceSaidNo, NotPermitted) as error:
        if not others:
            raise
        if isinstance(error, NoSuchName):
            lacking.add(form)
    return _first_answer(session, others, declarations, lacking)


def by_first(rows: Rows) -> dict[object, Rows]:
    """Grouped by their first value, which is mostly an object's id."""
    grouped = defaultdict(list)
    for row in rows:
        grouped[row[0]].append(row)
    return grouped
