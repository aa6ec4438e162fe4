"""A worker's settings, each declared once. The options, the API, the form, the file and the table derive from this.

Every command reads it, so it builds no model and imports nothing of weight.
"""

from functools import partial
from typing import Annotated, Any, Literal, NamedTuple, get_args

Mode = Literal["append", "mirror", "snapshot"]
Gaps = Literal["fill", "leave"]
Dst = Literal["earlier", "later"]
Text = Literal["source", "citext", "exact"]
Names = Literal["snake", "keep"]
Times = Literal["keep", "cut"]


IDENTITY = (
    "source_server",
    "source_database",
    "source_schema",
    "source_table",
    "target_schema",
    "target_table",
)


class InForm(NamedTuple):
    label: str
    hint: str = ""
    choices: dict[str, str] | None = None
    # What a remedy's button calls a box.
    short: str = ""


class Setting(NamedTuple):
    help: str = ""
    # Its name as an option and as a key of the file, where that isn't the field's.
    word: str = ""
    metavar: str | None = None
    # The option that switches it off.
    opposite: str = ""
    # The most that one option can set it for. None if there is no option.
    suits: Literal["database", "table"] | None = "database"
    # Whether it bears on what is copied, so that a change has both tables looked at again.
    needs_tables: bool = True
    # The rest is filled in from the declaration. The type is without None.
    name: str = ""
    type: Any = None
    default: Any = None
    is_optional: bool = False
    form: InForm | None = None


_per_table = partial(Setting, suits="table")
_no_option = partial(Setting, suits=None, needs_tables=False)


class Declared:
    """The fields of `WorkerSettings`, in the order of the help and of an exported file."""

    # In lower case, and blank for the installation's main server.
    source_server: Annotated[
        str, Setting("A further SQL Server, from ROWFERRY_SOURCE_URL_<NAME>.", "source", "NAME")
    ] = ""
    source_database: Annotated[str, Setting(word="database", suits=None)]
    source_schema: Annotated[str, Setting(suits=None)] = "dbo"
    source_table: Annotated[str, Setting(suits=None)]
    target_table: Annotated[str, _per_table("Default: the same name in public.", "target", "SCHEMA.TABLE")]
    target_schema: Annotated[str, Setting("The schema of the target tables.", metavar="SCHEMA")] = "public"
    mode: Annotated[
        Mode,
        Setting("append copies new rows. mirror also follows updates and deletes. snapshot needs no key."),
        InForm(
            "Mode",
            "A mirror also updates and deletes; a snapshot is keyless.",
            {"append": "Append", "mirror": "Mirror", "snapshot": "Snapshot"},
        ),
    ] = "append"
    # Blank for a snapshot.
    pk_column: Annotated[
        str,
        _per_table("The key's columns. Default: the primary key.", "pk", "COL"),
        InForm("PK column", "Blank detects it."),
    ]
    interval_seconds: Annotated[
        int,
        Setting("Between passes: seconds, 5m, 2h, 1d. Default: 5m.", "every", "INTERVAL", needs_tables=False),
        InForm("Interval (sec)", "Between passes."),
    ] = 300
    row_filter: Annotated[
        str | None,
        _per_table("Copy only the rows that match this T-SQL predicate.", "where", "PREDICATE"),
        InForm(
            "Only rows where",
            "One T-SQL condition on the table's own columns. In append mode, an earlier one's rows stay.",
        ),
    ] = None
    skip_columns: Annotated[
        tuple[str, ...],
        _per_table("Source columns to leave out.", metavar="A,B"),
        InForm("Skip columns", "Separated by commas."),
    ] = ()
    trim_columns: Annotated[
        tuple[str, ...],
        _per_table("Text columns to copy without their trailing spaces.", "trim", "A,B"),
        InForm("Trim columns", "They lose their trailing spaces. Separated by commas."),
    ] = ()
    # These two are by source column.
    column_names: Annotated[
        dict[str, str], _per_table("A column's name in the target.", "rename", "OLD=NEW")
    ] = {}
    column_types: Annotated[
        dict[str, str], _per_table("A created column's type.", "type", "COLUMN=TYPE")
    ] = {}
    changed_column: Annotated[
        str | None,
        _per_table("The column that holds the time of a row's last change.", metavar="COL"),
        InForm("Changed column", "Holds the time of a row's last change. Blank detects it."),
    ] = None
    from_key: Annotated[
        int | None,
        _per_table("Copy nothing below this key.", metavar="N"),
        InForm("From key", "Nothing below it is copied."),
    ] = None
    gaps: Annotated[
        Gaps | None,
        Setting("Whether to copy old rows that an existing target lacks."),
        InForm(
            "Gaps",
            "Source rows that the target lacks below its highest key.",
            {
                "": "Ask if there are any",
                "fill": "Fill: copy them",
                "leave": "Leave: they were removed on purpose",
            },
        ),
    ] = None
    source_timezone: Annotated[
        str | None,
        Setting("The zone of the source's zoneless times, such as Europe/Berlin.", metavar="ZONE"),
        InForm("Source time zone", "Of times stored without one."),
    ] = None
    dst: Annotated[
        Dst | None,
        Setting("The instant for a time that clocks repeat or skip."),
        InForm(
            "Times at a clock change",
            "When an hour repeats or is skipped.",
            {"": "Set the row aside", "earlier": "Take the earlier moment", "later": "Take the later moment"},
        ),
    ] = None
    strip_nul: Annotated[
        bool,
        Setting("Drop NUL characters from text.", opposite="keep_nul"),
        InForm("Strip NUL characters, which Postgres can't store in text", short="Strip NUL characters"),
    ] = False
    text: Annotated[
        Text,
        Setting(
            "Whether created text compares as in the source, is citext, which ILIKE needs, or minds case."
        ),
        InForm(
            "Text compares",
            choices={"source": "As in the source", "citext": "As citext", "exact": "Exactly, case too"},
        ),
    ] = "source"
    names: Annotated[
        Names,
        Setting("Create names in snake_case, or keep their spelling."),
        InForm("Names in new tables", choices={"snake": "snake_case", "keep": "As in the source"}),
    ] = "snake"
    times: Annotated[
        Times,
        Setting("cut does without the columns that hold offsets and a seventh digit."),
        InForm("Offsets and 7th digits of times", "", {"keep": "Keep in extra columns", "cut": "Cut off"}),
    ] = "keep"
    worker_enabled: Annotated[bool, _no_option()] = True
    owner_user_id: Annotated[
        str | None,
        _no_option("The admin who is notified.", "owner"),
        InForm("Owner", "Who is notified.", {}),
    ] = None
    notify_on_success: Annotated[bool, _no_option("Notify of passes that succeed.")] = False
    notify_on_error: Annotated[bool, _no_option("Notify of passes that fail. Default: true.")] = True


def _filled_in(name: str, kind: Any, setting: Setting, form: InForm | None = None) -> Setting:
    is_optional = type(None) in get_args(kind)
    kind, default = get_args(kind)[0] if is_optional else kind, getattr(Declared, name, None)
    return setting._replace(
        name=name, word=setting.word or name, type=kind, default=default, is_optional=is_optional, form=form
    )


SETTINGS = {name: _filled_in(name, *get_args(each)) for name, each in Declared.__annotations__.items()}
