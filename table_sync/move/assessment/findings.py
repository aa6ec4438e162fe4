"""What stands in the way of a move, and what the application will meet afterwards. Pure."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from table_sync.model.columns import Family, SourceColumn, SourceTable
from table_sync.model.counts import first_names
from table_sync.model.design import Design
from table_sync.model.errors import Refused
from table_sync.model.names import created_name, display_list
from table_sync.model.remedies import by_setting, by_skipping, by_statement
from table_sync.model.schema_objects import SchemaObject
from table_sync.model.workers import WorkerSettings
from table_sync.move.assessment.results import Finding
from table_sync.values.fit import collation_for, created_type, ignores_case, is_padded

_NO_PREFIX_INDEX = "LIKE 'abc%' uses no index, and scans the table."
_WITH_COLLATION = (
    "that ignores case or accents becomes varchar or text with an ICU collation that ignores them too. ILIKE, "
    "regular expressions and starts_with are errors on it, and with them Supabase's .ilike() and SQLAlchemy's "
    "icontains() and ilike(): LIKE ignores case already. So is a comparison with current_user, unless it names a "
    f"collation. {_NO_PREFIX_INDEX}"
)
_WITH_CITEXT = (
    "that ignores case becomes citext, which drivers and ORMs see as an unknown type without a length. It minds "
    "case once a function, || or a cast such as that of Django's __contains has made text of it, in < and > against "
    "a typed parameter, and without its schema on the search path. Under row-level security its indexes serve no "
    f"lookup. {_NO_PREFIX_INDEX}"
)


@dataclass(frozen=True)
class _Difference:
    applies: Callable[[SourceColumn, WorkerSettings], bool]
    message: str


def _has_type(*types: str) -> Callable[[SourceColumn, WorkerSettings], bool]:
    return lambda column, _: column.type in types


_DIFFERENCES = (
    _Difference(
        _has_type("bit"),
        "A bit becomes a boolean, so `= 1` and an inserted 0 are errors: write true and false, or '1' and '0'.",
    ),
    _Difference(
        lambda column, _: column.collation is not None,
        "ORDER BY, < and > on text follow the target's collation, which can sort accents, punctuation and case "
        "another way.",
    ),
    _Difference(
        lambda column, _: column.type in ("varchar", "nvarchar"),
        "Trailing spaces count when text of varying length is compared: 'a ' no longer equals 'a'.",
    ),
    _Difference(
        lambda column, settings: settings.text != "exact" and ignores_case(column) and is_padded(column),
        "A char(n) is stored and returned without its padding.",
    ),
    _Difference(
        lambda column, settings: settings.text == "exact" and (ignores_case(column) or is_padded(column)),
        "With exact text, comparisons and keys mind case, and the padding of a char(n).",
    ),
    _Difference(
        lambda column, _: column.nullable,
        "NULL sorts last in Postgres, where it sorted first: add NULLS FIRST where that matters.",
    ),
    _Difference(
        _has_type("uniqueidentifier"),
        "A uuid sorts by other bytes than a uniqueidentifier, and prints in lower case.",
    ),
    _Difference(
        _has_type("datetime", "smalldatetime"),
        "A timestamp keeps microseconds of what the application writes, where the source rounded them.",
    ),
    _Difference(
        lambda column, _: column.family is Family.TIMESTAMP,
        "Npgsql refuses a DateTime of the kind Utc for a timestamp: send it as Unspecified, or set the driver's "
        "switch Npgsql.EnableLegacyTimestampBehavior.",
    ),
    _Difference(
        _has_type("datetimeoffset"),
        "A timestamptz is returned in the session's zone, and Npgsql writes a DateTimeOffset only with offset 0.",
    ),
    _Difference(_has_type("money", "smallmoney"), "Money becomes numeric, whose quotients keep more digits."),
    _Difference(
        _has_type("tinyint"), "A tinyint becomes a smallint, so drivers return 16 bits and not a byte."
    ),
    _Difference(
        _has_type("xml", "sql_variant", "hierarchyid", "geography", "geometry"),
        "XML, variants, hierarchies and shapes become text, without their methods.",
    ),
    _Difference(
        lambda column, _: column.is_identity,
        "SCOPE_IDENTITY() becomes INSERT … RETURNING, and an explicit value needs no IDENTITY_INSERT.",
    ),
    _Difference(
        lambda column, settings: created_name(column.name, settings.names) != column.name,
        "Names become snake_case, so the application's SQL or its mapping has to follow.",
    ),
    _Difference(
        lambda column, settings: settings.names == "keep" and column.name != column.name.lower(),
        "Names keep their capitals, so SQL has to put them in double quotes.",
    ),
)


def differences(tables: Sequence[tuple[SourceTable, WorkerSettings]]) -> Iterator[Finding]:
    """One finding for each kind, with the first columns that it concerns."""
    for difference in _DIFFERENCES:
        names = [
            f"{table.name}.{column.name}"
            for table, settings in tables
            for column in table.columns
            if difference.applies(column, settings)
        ]
        if names:
            yield concerning(difference.message, names)


def text_findings(
    tables: Sequence[tuple[SourceTable, WorkerSettings]], has_icu: bool | None
) -> Iterator[Finding]:
    """Which kind of text the tables get, and what it costs. `has_icu` is None where the target isn't known."""
    text = tables[0][1].text if tables else "exact"
    columns = {f"{table.name}.{column.name}": column for table, _ in tables for column in table.columns}
    collated = [name for name, column in columns.items() if collation_for(column)]
    blind = [name for name, column in columns.items() if ignores_case(column)]
    is_open = text == "source" and has_icu is None
    if collated and text == "source" and has_icu is not False:
        opening = "On Postgres 18 and later, text" if is_open else "Text"
        remedy = by_setting("If the application needs ILIKE", "text", "citext")
        yield concerning(f"{opening} {_WITH_COLLATION}", collated).model_copy(update={"remedies": (remedy,)})
    if text == "source" and has_icu:
        return
    before_18 = "Before Postgres 18, text" if is_open else "Text"
    if blind and text != "exact":
        yield concerning(f"{before_18} {_WITH_CITEXT}", blind)
    if accents := [name for name in collated if "AI" in (columns[name].collation or "").upper().split("_")]:
        yield concerning(f"{before_18} minds accents, which the source's collation ignores.", accents)


def computed_findings(objects: Sequence[SchemaObject]) -> Iterator[Finding]:
    if names := [each.name for each in objects if each.kind == "computed" and each.carried]:
        yield concerning(
            "A computed column becomes a generated one where Postgres allows that. It then stands last in its table, "
            "so SELECT * gives it last, and a write to it is refused.",
            names,
        )


def concerning(message: str, names: Sequence[str]) -> Finding:
    return Finding(message=f"{message} This concerns {first_names(names)}.")


def column_problems(table: SourceTable) -> Iterator[Finding]:
    def blocking(column: str, message: str) -> Finding:
        return Finding(
            table=str(table), message=message, remedies=(by_skipping(display_list([column])),), blocks=True
        )

    for column in table.columns:
        try:
            created_type(column)
        except Refused as error:
            yield blocking(column.name, str(error))
    yield from (blocking(name, f"The column {name} {reason}.") for name, reason in table.obscured)


def lacking_rights(design: Design, prefix: str) -> Iterator[Finding]:
    for hidden in design.hidden:
        table = hidden.table and f"{prefix}.{hidden.table}"
        yield Finding(table=table or None, message=hidden.message, remedies=hidden.remedies, blocks=True)
    if not design.may_read_definitions:
        yield Finding(
            message=f"The login lacks VIEW DEFINITION, so {len(design.unreadable):,} definitions can't be read, and "
            "procedures, functions, sequences and security policies are not even listed. Rows are copied all the "
            "same, but the cut-over refuses.",
            remedies=(by_statement("To have them carried over", design.grant_definitions),),
            blocks=True,
        )
