"""CREATE, ALTER and DROP for schemas, tables, views and indexes."""

from dataclasses import replace

from sqlglot import exp

from demo_stack.standin.catalog import Column, Database, ForeignKey, Index, Rule, Table, folded
from demo_stack.standin.errors import SqlError, unsupported
from demo_stack.standin.session import Session, Step
from demo_stack.standin.sqltypes import INT, NULL, Value
from demo_stack.standin.statements.table_parts import (
    Alteration,
    Change,
    collated_type,
    enforce,
    index_change,
    index_keys,
    read_parts,
    storage,
)
from demo_stack.standin.tsql.conversions import assign
from demo_stack.standin.tsql.syntax import Reader


def create_schema(reader: Reader) -> Step:
    name = reader.name()

    def step(session: Session) -> None:
        with session.changing_catalog("CREATE SCHEMA") as database:
            if database.schema_id(name):
                raise _taken(name)
            database.schemas[database.next_id()] = name

    return step


def drop_schema(reader: Reader) -> Step:
    optional, name = reader.accept("IF EXISTS"), reader.name()

    def step(session: Session) -> None:
        with session.changing_catalog("DROP SCHEMA") as database:
            if any(folded(table.schema) == folded(name) for table in database.tables.values()):
                raise SqlError(3729, f"Cannot drop schema '{name}' because it is being referenced.")
            if not optional or database.schema_id(name):
                del database.schemas[database.existing_schema_id(name)]

    return step


def create_table(reader: Reader) -> Step:
    name = reader.dotted_name()
    reader.expect("(")
    changes = read_parts(reader)
    reader.expect(")")
    if reader.accept("AS NODE"):
        changes.append(_make_node)
    partitioned_by = storage(reader)

    def step(session: Session) -> None:
        with session.changing_catalog("CREATE TABLE") as database:
            alteration = Alteration(session, database, _new_table(database, name))
            session.run(f"CREATE TABLE {alteration.stored} ()")
            for change in changes:
                change(alteration)
            if partitioned_by:
                alteration.table.partitioned_by = alteration.table.column(partitioned_by).id

    return step


def _make_node(alteration: Alteration) -> None:
    """A graph table has a column that can't be selected, with an index (sql-graph-architecture.md)."""
    table = alteration.table
    table.last_column_id += 1
    table.columns.append(Column(table.last_column_id, "graph_id_1", INT, formula="0", hidden=True))
    index = Index(*alteration.new_part(None, "GRAPH"), [table.last_column_id], [], [], "UNIQUE INDEX", False)
    table.indexes.append(index)


def create_view(reader: Reader, *, replaces: bool = False) -> Step:
    name = reader.dotted_name()
    listed = reader.wrapped(reader.name) if reader.word == "(" else []
    reader.accept("WITH SCHEMABINDING")
    reader.expect("AS")
    text = reader.text_of(reader.query)

    def step(session: Session) -> None:
        with session.changing_catalog("CREATE VIEW") as database:
            node = Reader(text).query()
            columns = session.scope(database).query(node).columns
            if replaces and (old := database.find_table(name)) and old.query:
                del database.tables[old.id]
            view = _new_table(database, name)
            view.query, view.definition, view.modified = text, reader.sql, database.revision
            read = [database.find_table([table.db, table.name]) for table in node.find_all(exp.Table)]
            for number, (own_name, type_) in enumerate(columns, 1):
                column = Column(
                    number, listed[number - 1] if listed else own_name, INT if type_ == NULL else type_
                )
                if not column.name or view.find_column(column.name):
                    raise SqlError(
                        4506, f"Column {number} of the view '{view.name}' needs a name of its own."
                    )
                if len(read) == 1 and read[0] and (origin := read[0].find_column(own_name)):
                    column.nullable = origin.nullable or not _passes_through(node, own_name)
                view.columns.append(column)

    return step


def _passes_through(query: exp.Expr, name: str) -> bool:
    return any(
        item.is_star or (isinstance(item, exp.Column) and item.name == name) for item in query.expressions
    )


def _new_table(database: Database, parts: list[str]) -> Table:
    schema, name = database.local_name(parts)
    if name.startswith("#"):
        raise unsupported("temporary tables")
    if database.find_table(parts):
        raise _taken(name)
    table = Table(database.next_id(), database.schemas[database.existing_schema_id(schema)], name)
    database.tables[table.id] = table
    return table


def _taken(name: str) -> SqlError:
    return SqlError(2714, f"There is already an object named '{name}' in the database.")


def drop_table_or_view(reader: Reader) -> Step:
    optional, names = reader.accept("IF EXISTS"), reader.listed(reader.dotted_name)

    def step(session: Session) -> None:
        with session.changing_catalog("DROP") as database:
            for name in names:
                if table := database.find_table(name):
                    del database.tables[table.id]
                    database.modules = {n: m for n, m in database.modules.items() if m.table != table.id}
                    if any(
                        key.parent == table.id
                        for other in database.tables.values()
                        for key in other.foreign_keys
                    ):
                        raise SqlError(3726, f"Could not drop '{table.name}': a FOREIGN KEY references it.")
                    session.run(f"DROP TABLE IF EXISTS {database.stored('t', table.id)}")
                    session.run(f"DROP SEQUENCE IF EXISTS {database.stored('s', table.id)}")
                elif not optional:
                    raise SqlError(3701, f"Cannot drop '{'.'.join(name)}', because it does not exist.")

    return step


def create_index(reader: Reader) -> Step:
    kind = "UNIQUE INDEX" if reader.accept("UNIQUE") else "INDEX"
    clustering = reader.choice("CLUSTERED", "NONCLUSTERED")
    reader.expect("INDEX")
    name = reader.name()
    reader.expect("ON")
    table, keys = reader.dotted_name(), index_keys(reader)
    included = reader.wrapped(reader.name) if reader.accept("INCLUDE") else []
    where = reader.text_of(reader.condition) if reader.accept("WHERE") else None
    # What the Tuning Advisor leaves behind.
    hypothetical = reader.accept("WITH STATISTICS_ONLY")
    storage(reader)
    change = index_change(name, kind, clustering, keys, included, where, hypothetical=hypothetical)
    return _altering(table, [change])


def drop_index(reader: Reader) -> Step:
    name = reader.name()
    reader.expect("ON")
    return _altering(reader.dotted_name(), [_drop_constraint(name)])


def alter_table(reader: Reader) -> Step:
    name = reader.dotted_name()
    if switch := reader.choice("ENABLE CHANGE_TRACKING", "DISABLE CHANGE_TRACKING"):
        reader.accept("WITH")
        reader.skip_options()
        return _altering(name, [_enable_tracking if switch.startswith("ENABLE") else _disable_tracking])
    checking = reader.choice("WITH CHECK", "WITH NOCHECK")
    action = reader.one_of(
        "ADD", "ALTER COLUMN", "DROP COLUMN", "DROP CONSTRAINT", "NOCHECK CONSTRAINT", "CHECK CONSTRAINT"
    )
    if action == "ADD":
        changes = read_parts(reader)
    elif action == "ALTER COLUMN":
        changes = [_alter_column(reader)]
    elif action.startswith("DROP"):
        changes = list(
            map(_drop_column if action == "DROP COLUMN" else _drop_constraint, reader.listed(reader.name))
        )
    else:
        key = None if reader.accept("ALL") else reader.name()
        changes = [
            _switch_constraints(key, enabled=action == "CHECK CONSTRAINT", trusted=checking == "WITH CHECK")
        ]
    return _altering(name, changes, checks_rows=checking != "WITH NOCHECK")


def _enable_tracking(alteration: Alteration) -> None:
    """enable-and-disable-change-tracking-sql-server.md"""
    table, database = alteration.table, alteration.database
    if not database.is_tracked:
        raise SqlError(1718, f"Change tracking must be enabled on database '{database.name}' first.")
    if not table.primary_key:
        raise SqlError(4997, f"Change tracking requires a primary key on the table '{table.name}'.")
    table.is_tracked = True
    arguments = ", ".join([str(database.id), str(table.id), *(c.stored_name for c in table.primary_key)])
    alteration.session.run(
        f"CREATE TRIGGER track AFTER INSERT OR UPDATE OR DELETE ON {alteration.stored} "
        f"FOR EACH ROW EXECUTE FUNCTION tsql.track({arguments}); "
        f"SELECT tsql.track_from({database.id}, {table.id}, tsql.tracking_version({database.id}))"
    )


def _disable_tracking(alteration: Alteration) -> None:
    alteration.table.is_tracked = False
    alteration.session.run(f"DROP TRIGGER track ON {alteration.stored}")


def _altering(name: list[str], changes: list[Change], *, checks_rows: bool = True) -> Step:
    def step(session: Session) -> None:
        with session.changing_catalog("ALTER") as database:
            for change in changes:
                change(Alteration(session, database, database.table(name), checks_rows))

    return step


def _alter_column(reader: Reader) -> Change:
    name = reader.name()
    if masking := reader.choice("ADD MASKED WITH", "DROP MASKED"):
        reader.skip_options()
        return lambda alteration: setattr(alteration.table.column(name), "masked", masking.startswith("ADD"))
    type_ = collated_type(reader)
    nullable = reader.choice("NULL", "NOT NULL") != "NOT NULL"

    def change(alteration: Alteration) -> None:
        column = alteration.table.column(name)
        only_widens = replace(type_, length=0) == replace(column.type, length=0) and (
            type_.length >= column.type.length
        )
        if not only_widens:
            _refuse_if_needed(alteration.table, column, rules_count=False)
        stored = column.stored_name
        alteration.alter(f"ALTER {stored} DROP DEFAULT")
        alteration.alter(
            f"ALTER {stored} TYPE {type_.postgres} USING {assign(Value(stored, column.type), type_).sql}"
        )
        alteration.alter(f"ALTER {stored} {'DROP' if nullable else 'SET'} NOT NULL")
        column.type, column.nullable = type_, nullable

    return change


def _refuse_if_needed(table: Table, column: Column, *, rules_count: bool) -> None:
    dependants = [index.name for index in table.indexes if column.id in index.columns + index.included]
    dependants += [key.name for key in table.foreign_keys if column.id in key.columns]
    dependants += [rule.name for rule in table.rules if rule.column == column.id and rules_count]
    if dependants:
        raise SqlError(5074, f"The object '{dependants[0]}' is dependent on column '{column.name}'.")


def _drop_column(name: str) -> Change:
    def change(alteration: Alteration) -> None:
        column = alteration.table.column(name)
        _refuse_if_needed(alteration.table, column, rules_count=True)
        alteration.table.columns.remove(column)
        alteration.alter(f"DROP IF EXISTS {column.stored_name}")

    return change


def _drop_constraint(name: str) -> Change:
    def change(alteration: Alteration) -> None:
        table, database = alteration.table, alteration.database
        parts: list[Index | ForeignKey | Rule] = [*table.indexes, *table.foreign_keys, *table.rules]
        named = [p.id for p in parts if folded(p.name) == folded(name)]
        if not named:
            raise SqlError(3728, f"'{name}' is not a constraint or an index of '{table.name}'.")
        number = named[0]
        alteration.alter(f"DROP CONSTRAINT IF EXISTS k{number}")
        alteration.session.run(
            f"DROP INDEX IF EXISTS {database.stored('i', number)}, {database.stored('j', number)}"
        )
        table.indexes = [index for index in table.indexes if index.id != number]
        table.foreign_keys = [key for key in table.foreign_keys if key.id != number]
        table.rules = [rule for rule in table.rules if rule.id != number]

    return change


def _switch_constraints(name: str | None, *, enabled: bool, trusted: bool) -> Change:
    def change(alteration: Alteration) -> None:
        table = alteration.table
        switchable: list[ForeignKey | Rule] = [*table.foreign_keys, *(r for r in table.rules if not r.column)]
        keys = [key for key in switchable if name is None or folded(key.name) == folded(name)]
        if name and not keys:
            raise SqlError(4917, f"Constraint '{name}' does not exist.")
        for key in keys:
            alteration.alter(f"DROP CONSTRAINT IF EXISTS k{key.id}")
            key.enabled, key.trusted = enabled, enabled and trusted
            if enabled:
                enforce(alteration, key)

    return change


def rename(session: Session, old: str, new: str, kind: str = "OBJECT") -> None:
    parts = Reader(old).dotted_name()
    with session.changing_catalog("ALTER") as database:
        if kind.upper() == "COLUMN":
            database.table(parts[:-1]).column(parts[-1]).name = new
            database.table(parts[:-1]).modified = database.revision
        elif database.find_table([database.table(parts).schema, new]):
            raise _taken(new)
        else:
            database.table(parts).name = new


def reseed(reader: Reader) -> Step:
    reader.expect("(")
    name = Reader(reader.string()).dotted_name() if reader.at_string else reader.dotted_name()
    reader.expect(", RESEED ,")
    value = reader.integer()
    reader.expect(")")
    reader.accept("WITH NO_INFOMSGS")

    def step(session: Session) -> None:
        session.require_administrator("DBCC")
        sequence = session.database.stored("s", session.database.table(name).id)
        with session.statement():
            session.run(f"SELECT setval('{sequence}', {value}, is_called) FROM {sequence}")

    return step
