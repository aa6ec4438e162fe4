"""Rows and masks that lie behind views. A copy of such a view compares equal, and is not what the source holds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from table_sync.model.columns import TableName
from table_sync.model.design import Hidden
from table_sync.model.names import display_name
from table_sync.model.remedies import by_statement
from table_sync.source.errors import NotPermitted
from table_sync.source.expressions import quote, table_reference
from table_sync.source.hidden import FILTERED_TABLES, Rights
from table_sync.source.questions import ask, unicode, where_known
from table_sync.source.server import Session

# A method of a column, as in t.doc.value(), is listed as an ambiguous name in a database called t.
_ELSEWHERE = """COALESCE(referenced_server_name, CASE WHEN referenced_database_name <> DB_NAME()
    AND (is_ambiguous = 0 OR DB_ID(referenced_database_name) IS NOT NULL) THEN referenced_database_name END)"""
# A name with its database in front may have no id, also where that is this database.
_BY_NAME = "OBJECT_ID(QUOTENAME(COALESCE(referenced_schema_name, N'dbo')) + N'.' + QUOTENAME(referenced_entity_name))"
_REFERENCES = where_known(f"""
SELECT referencing_id, COALESCE(referenced_id, {_BY_NAME}), {unicode(_ELSEWHERE)}
FROM sys.sql_expression_dependencies WHERE referencing_class = 1 AND referenced_class = 1
""")
_SYNONYMS = where_known(f"""
SELECT object_id, OBJECT_ID(base_object_name),
       {unicode("COALESCE(PARSENAME(base_object_name, 4), NULLIF(PARSENAME(base_object_name, 3), DB_NAME()))")}
FROM sys.synonyms
""")
_CLOSED_TABLES = where_known("""
SELECT object_id FROM sys.tables WHERE object_id IN (SELECT target_object_id FROM sys.security_predicates)
AND HAS_PERMS_BY_NAME(QUOTENAME(SCHEMA_NAME(schema_id)) + N'.' + QUOTENAME(name), 'OBJECT', 'SELECT') = 0
""")
_CANT_TELL = "The login can't tell whether masks or row-level security change what it gets of the view {}"


class Reference(NamedTuple):
    """From a view, a function or a synonym, to an object that it names."""

    referring: int
    referred: int | None
    # The database or the linked server that holds the object, if it isn't this one.
    elsewhere: str | None


def read_behind_views(
    session: Session, rights: Rights, views: Mapping[int, TableName], hidden: Sequence[Hidden]
) -> tuple[Hidden, ...]:
    """Each is about a view. `hidden` is what was found of the tables. A mask that the login sees stops a pass."""
    # Masks and row-level security came with SQL Server 2016.
    if not views or session.is_before_2016:
        return ()
    if not rights.may_read_definitions:
        return _asking_for("VIEW DEFINITION", rights, views.values())
    try:
        named, synonyms, filtered, closed = ask(
            session, [_REFERENCES, _SYNONYMS, FILTERED_TABLES, _CLOSED_TABLES]
        )
    except NotPermitted:
        return _asking_for("SELECT ON sys.sql_expression_dependencies", rights, views.values())
    tables = {number: TableName(schema, table) for number, schema, table, _ in filtered}
    found: list[Hidden] = []
    for view, references in read_by(views, map(Reference._make, [*named, *synonyms])).items():
        found += _outside(view, references)
        for number in sorted(tables.keys() & {each.referred for each in references if not each.elsewhere}):
            table = tables[number]
            if (number,) in closed:
                found += _asking_for(f"SELECT ON {table_reference(table)}", rights, [view])
            found += (
                Hidden(f"The view {view} reads {table}. {each.message}", each.remedies, view)
                for each in hidden
                if each.table == table
            )
    return tuple(found)


def read_by(
    views: Mapping[int, TableName], references: Iterable[Reference]
) -> dict[TableName, list[Reference]]:
    """For each view, its own references and those of all that it reaches."""
    by_object = defaultdict(list)
    for each in references:
        by_object[each.referring].append(each)
    found = {}
    for number, view in views.items():
        reached = further = {number}
        while further:
            steps = (each for referring in further for each in by_object[referring])
            further = {each.referred for each in steps if each.referred and not each.elsewhere} - reached
            reached = reached | further
        found[view] = [each for referring in reached for each in by_object[referring]]
    return found


def _outside(view: TableName, references: Sequence[Reference]) -> Iterator[Hidden]:
    for place in sorted({each.elsewhere for each in references if each.elsewhere}):
        yield Hidden(
            f"{_CANT_TELL.format(view)}, which reads from {display_name(place)}. Copy the tables there with "
            "workers of their own, and remove the view's.",
            table=view,
        )


def _asking_for(right: str, rights: Rights, views: Iterable[TableName]) -> tuple[Hidden, ...]:
    grant = by_statement("To settle it, in that database", f"GRANT {right} TO {quote(rights.user)};")
    return tuple(Hidden(f"{_CANT_TELL.format(view)}.", (grant,), view) for view in views)
