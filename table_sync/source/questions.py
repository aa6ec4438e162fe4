"""Asks several things of the catalogue in one round trip, where a server may lack the answer to some."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from table_sync.model.columns import TableName
from table_sync.source.errors import NoSuchName, NotPermitted, SourceSaidNo
from table_sync.source.expressions import table_reference
from table_sync.source.server import Answer, Rows, Session
from table_sync.source.sql import Sql

NamedRows = list[dict[str, Any]]


@dataclass(frozen=True)
class Question:
    """A SELECT, and others with the same columns for a server that can't answer it. None gives no rows."""

    statement: str
    fallbacks: tuple[str | None, ...] = ()
    # The errors after which the next form is tried.
    excuses: tuple[type[Exception], ...] = (SourceSaidNo, NotPermitted)
    # For SELECT *, whose columns depend on the server's version: makes the rows from their values by name.
    arrange: Callable[[NamedRows], Rows] | None = None

    def rows_of(self, answer: Answer) -> Rows:
        if self.arrange is None:
            return answer
        return self.arrange([dict(zip(answer.names, row, strict=True)) for row in answer])


def optional(statement: str, *fallbacks: str) -> Question:
    return Question(statement, (*fallbacks, None))


def where_known(statement: str, *fallbacks: str) -> Question:
    """For an answer that matters: it is missing only where the server doesn't know a name in the statement."""
    return Question(statement, (*fallbacks, None), (NoSuchName,))


def unicode(expression: str) -> str:
    """A name that no code page has touched."""
    return f"CAST({expression} AS nvarchar(128))"


def one_object(name: TableName) -> Sql:
    """Declares its id as `@id`."""
    return Sql("DECLARE @id int = OBJECT_ID(?)", (table_reference(name),))


def ask(session: Session, questions: Sequence[Question], *declarations: Sql) -> list[Rows]:
    """`declarations` set the variables that the questions use."""
    lacking: set[str] = session.server.known.setdefault((session.database, Question), set())
    firsts = [_forms(question, lacking)[0] for question in questions]
    if not any(firsts):
        return [[] for _ in questions]
    try:
        answers = iter(session.results([*declarations, *(Sql(first) for first in firsts if first)]))
    except (SourceSaidNo, NotPermitted):
        return [each.rows_of(_answer(session, each, declarations, lacking)) for each in questions]
    return [
        each.rows_of(next(answers)) if first else [] for each, first in zip(questions, firsts, strict=True)
    ]


def _forms(question: Question, lacking: set[str]) -> list[str | None]:
    return [form for form in (question.statement, *question.fallbacks) if form not in lacking]


def _answer(session: Session, question: Question, declarations: Sequence[Sql], lacking: set[str]) -> Answer:
    *earlier, last = _forms(question, lacking)
    for form in filter(None, earlier):
        try:
            return session.results([*declarations, Sql(form)])[0]
        except question.excuses as error:
            if isinstance(error, NoSuchName):
                lacking.add(form)
    return session.results([*declarations, Sql(last)])[0] if last else Answer()


def by_first(rows: Rows) -> dict[object, Rows]:
    """Grouped by their first value, which is mostly an object's id."""
    grouped = defaultdict(list)
    for row in rows:
        grouped[row[0]].append(row)
    return grouped
