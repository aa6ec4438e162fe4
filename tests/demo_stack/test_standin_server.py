import time
from contextlib import closing

import pyodbc
import pytest
import sqlalchemy

from tests.databases import Source, bracketed, unique_name


@pytest.fixture
def source(stand_in_source):
    return stand_in_source


def fails_with(number):
    return pytest.raises(pyodbc.Error, match=rf"\({number}\)")


def test_a_login_needs_its_password_and_a_database_that_exists(source):
    with fails_with(18456):
        Source(source.url_with(password="wrong"), source.database).connect()
    with fails_with(4060):
        Source(source.url, "absent").connect()
    with pytest.raises(pyodbc.Error, match="certificate"):
        Source(source.url.partition("?")[0], source.database).connect()
    with closing(Source(f"{source.url}&Encrypt=no", source.database)) as unencrypted:
        assert unencrypted.value("SELECT DB_NAME()") == source.database


def test_sqlalchemy_connects(source):
    engine = sqlalchemy.create_engine("mssql+pyodbc://", creator=source.connect)
    with engine.connect() as connection:
        assert connection.get_isolation_level() == "READ COMMITTED"
        assert connection.scalar(sqlalchemy.text("SELECT :n + 1"), {"n": 1}) == 2
    engine.dispose()


@pytest.mark.parametrize(
    ("statement", "number"),
    [
        ("SELECT SOUNDEX('a')", 50000),
        ("SELECT * FROM t WITH (NOLOCK)", 50000),
        ("SELECT id FROM t FOR JSON AUTO", 102),
        ("SELECT 1 LIMIT 1", 102),
        ("SELECT * FROM absent", 208),
        ("SELECT absent FROM t", 207),
        ("SELECT CAST(2147483647 AS int) + 1", 8115),
        ("INSERT t VALUES (1, 'abcd')", 2628),
        ("INSERT t VALUES (1, 'a'), (2, 'A ')", 2627),
        ("INSERT t VALUES (NULL, 'a')", 515),
    ],
)
def test_what_is_wrong_or_unknown_gets_an_error(source, statement, number):
    source.execute("CREATE TABLE t (id int PRIMARY KEY, code varchar(3) UNIQUE)")
    with fails_with(number):
        source.execute(statement)
    assert source.value("SELECT COUNT_BIG(*) FROM t") == 0


def test_any_name_is_kept_and_found_in_any_case(source):
    names = ["Order Details", "a.b", "x]y", "50%", "Größe", "user", "n" * 127 + "1", "n" * 127 + "2"]
    for name in names:
        source.execute(f"CREATE TABLE {bracketed(name)} ({bracketed(name)} int)")
        other_case = bracketed(name.title())
        source.execute(f"INSERT {other_case} VALUES (?)", len(name))
        assert source.value(f"SELECT t.{other_case} FROM DBO.{other_case} AS t") == len(name)
        assert source.value("SELECT name FROM sys.columns WHERE object_id = OBJECT_ID(?)", other_case) == name


def test_identity_defaults_computed_columns_and_views(source):
    source.run_script("""
        CREATE TABLE t (id int IDENTITY(10, 5) PRIMARY KEY, n int NOT NULL DEFAULT 7, twice AS n * 2)
        GO
        CREATE VIEW v AS SELECT id, twice FROM t WHERE n > 0
        GO
        INSERT t DEFAULT VALUES
        SET IDENTITY_INSERT t ON INSERT t (id, n) VALUES (100, 1) SET IDENTITY_INSERT t OFF
    """)
    assert source.value("INSERT t (n) OUTPUT inserted.id VALUES (?)", 0) == 105
    assert source.rows("SELECT * FROM v ORDER BY id DESC") == [(100, 2), (10, 14)]
    assert source.rows("SELECT IDENT_CURRENT(?), IDENT_CURRENT('v')", "[dbo].[T]") == [(105, None)]
    with fails_with(544):
        source.execute("INSERT t (id) VALUES (1)")
    source.execute("TRUNCATE TABLE t; INSERT t (n) SELECT value FROM GENERATE_SERIES(1, 2)")
    assert source.rows("SELECT id FROM t ORDER BY 1") == [(10,), (15,)]


def test_columns_are_added_widened_and_dropped(source):
    source.execute("CREATE TABLE t (a smallint, b varchar(2), c int); INSERT t VALUES (1, 'x', 3)")
    source.execute("ALTER TABLE t ADD d date NULL, e int NOT NULL DEFAULT 5, f int DEFAULT 6")
    source.execute(
        "ALTER TABLE t ALTER COLUMN a decimal(9, 1) NOT NULL; ALTER TABLE t ALTER COLUMN b nvarchar(9)"
    )
    source.execute("ALTER TABLE t DROP COLUMN c; EXEC sp_rename 't.f', 'g', 'COLUMN'")
    assert source.rows("SELECT * FROM t") == [(1, "x", None, 5, None)]
    assert source.rows(
        "SELECT name, column_id, TYPE_NAME(user_type_id), max_length, is_nullable FROM sys.columns ORDER BY 2"
    ) == [
        ("a", 1, "decimal", 5, False),
        ("b", 2, "nvarchar", 18, True),
        ("d", 4, "date", 3, True),
        ("e", 5, "int", 4, False),
        ("g", 6, "int", 4, True),
    ]


def test_queries_group_page_and_recurse(source):
    source.execute("""
        CREATE TABLE t (id bigint PRIMARY KEY, tag nvarchar(9));
        WITH n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n WHERE i < 5)
        INSERT t SELECT i, IIF(i % 2 = 0, 'even', IIF(i = 1, 'odd', 'ODD ')) FROM n OPTION (MAXRECURSION 0);
        DECLARE @i int = 6; WHILE @i < 8 BEGIN INSERT t VALUES (@i, NULL); SET @i += 1 END
        UPDATE t SET id += 10 WHERE id NOT IN (SELECT id FROM t WHERE id < 7)
        DELETE TOP (1) FROM t WHERE id = 6
    """)
    assert source.rows("SELECT LOWER(RTRIM(tag)), COUNT(*), SUM(id) FROM t GROUP BY tag ORDER BY tag") == [
        (None, 1, 17),
        ("even", 2, 6),
        ("odd", 3, 9),
    ]
    assert source.rows("SELECT TOP (?) id FROM t WHERE id > CAST(? AS bigint) ORDER BY id", 2, 3) == [
        (4,),
        (5,),
    ]
    assert source.rows("SELECT id FROM t ORDER BY id OFFSET ? ROWS FETCH NEXT ? ROWS ONLY", 4, 1) == [(5,)]
    numbered = "SELECT id, ROW_NUMBER() OVER (ORDER BY id DESC) AS place FROM t"
    assert source.value(f"SELECT x.id FROM ({numbered}) x WHERE place = 2") == 5


@pytest.mark.parametrize("fast", [False, True])
def test_many_rows_go_in_with_one_call(source, fast):
    source.execute("CREATE TABLE t (id int, b varbinary(9), s nvarchar(max), d decimal(9, 2))")
    rows = [(1, None, "ü" * 5000, None), (2, b"\1", None, 3)]
    with closing(source.connect()) as connection, connection.cursor() as cursor:
        cursor.fast_executemany = fast
        cursor.executemany("INSERT t VALUES (?, ?, ?, ?)", rows)
    assert source.rows("SELECT * FROM t ORDER BY id") == rows


def test_readers_pass_over_an_open_transaction_which_holds_back_the_active_rowversion(source):
    source.execute("CREATE TABLE t (id int IDENTITY PRIMARY KEY, n int, version rowversion)")
    settled = "SELECT id FROM t WHERE version < MIN_ACTIVE_ROWVERSION() ORDER BY version"
    with closing(source.connect()) as slow:
        slow.execute("INSERT t (n) VALUES (1)")
        with fails_with(8134):
            slow.execute("INSERT t (n) VALUES (1 / 0)")
        source.execute("INSERT t (n) VALUES (2)")
        assert source.rows("SELECT n FROM t") == [(2,)]
        assert source.rows(settled) == []
        slow.commit()
        slow.execute("DELETE t; CREATE TABLE undone (id int)")
        slow.rollback()
    source.execute("UPDATE t SET n = 0 WHERE id = 1")
    assert source.rows(settled) == [(2,), (1,)]
    assert source.value("SELECT OBJECT_ID('undone')") is None


def test_a_reader_login_sees_and_reads_only_what_it_was_granted(source):
    login = unique_name("reader")
    source.execute(f"""
        CREATE TABLE shown (id int); CREATE TABLE hidden (id int);
        CREATE LOGIN {login} WITH PASSWORD = 'p;}} w'; CREATE USER {login} FOR LOGIN {login};
        GRANT SELECT ON shown TO {login}
    """)
    with closing(Source(source.url_with(login=login, password="p;} w"), source.database)) as reader:
        assert reader.rows("SELECT name FROM sys.objects") == [("shown",)]
        assert reader.value("SELECT HAS_PERMS_BY_NAME('dbo.shown', 'OBJECT', 'SELECT')") == 1
        assert reader.value("SELECT HAS_PERMS_BY_NAME('dbo.shown', 'OBJECT', 'INSERT')") == 0
        assert reader.rows("SELECT * FROM shown") == []
        for statement in ("SELECT * FROM hidden", "INSERT shown VALUES (1)", "DELETE shown"):
            with fails_with(229):
                reader.execute(statement)
        with fails_with(262):
            reader.execute("DROP TABLE shown")


def test_a_wait_for_a_lock_ends_at_the_lock_timeout_or_the_query_timeout(source):
    source.execute("CREATE TABLE t (id int)")
    with closing(source.connect()) as holder, closing(source.connect(autocommit=True)) as reader:
        holder.execute("SELECT * FROM t WITH (TABLOCKX)").fetchall()
        reader.timeout = 1
        with pytest.raises(pyodbc.OperationalError, match="HYT00"):
            reader.execute("SELECT * FROM t")
        reader.timeout = 0
        reader.execute("SET LOCK_TIMEOUT 10")
        with fails_with(1222):
            reader.execute("SELECT * FROM t")
        holder.rollback()
        assert reader.execute("SELECT COUNT(*) FROM t").fetchval() == 0


def test_faults_strike_the_statements_that_they_were_ordered_for(source):
    source.stand_in.fail("select 1", 1205, skip=1, times=2)
    source.stand_in.stall("select 2", 0.2)
    source.stand_in.disconnect("select 3")
    source.stand_in.fail("^LOGIN", 40613, skip=1)

    assert source.value("SELECT 1") == 1
    for _ in range(2):
        with fails_with(1205):
            source.value("SELECT 1")
    assert source.value("SELECT 1") == 1
    started = time.monotonic()
    assert source.value("SELECT 2 + ?", 1) == 3
    assert time.monotonic() - started >= 0.2
    with pytest.raises(pyodbc.Error, match="08S01"):
        source.value("SELECT 3")
    with fails_with(40613):
        source.connect()
    assert source.stand_in.statements().count("SELECT 1") == 4


def test_a_killed_server_comes_back_with_what_was_committed(source):
    source.execute("CREATE TABLE t (id int IDENTITY, s nvarchar(9)); INSERT t VALUES (N'kept')")
    unfinished = source.connect()
    unfinished.execute("INSERT t VALUES (N'lost')")
    source.stand_in.restart()
    source.close()
    source.execute("INSERT t VALUES (N'new')")
    assert source.rows("SELECT * FROM t ORDER BY id") == [(1, "kept"), (3, "new")]


def test_a_lost_postgres_shows_as_a_dropped_connection(source, stand_in_storage):
    source.execute("CREATE TABLE t (id int); INSERT t VALUES (1)")
    with stand_in_storage.connect() as administrator:
        administrator.execute(
            "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = 'stand_in'"
        )
    with pytest.raises(pyodbc.Error, match="08S01"):
        source.rows("SELECT * FROM t")
    source.close()
    assert source.rows("SELECT * FROM t") == [(1,)]


def test_a_result_that_is_left_half_read_does_not_spoil_the_next(source):
    with closing(source.connect()) as connection:
        for _ in range(3):
            cursor = connection.execute(
                "SELECT value, REPLICATE('x', 500) FROM GENERATE_SERIES(1, ?)", 50_000
            )
            assert cursor.fetchone()[0] == 1
            cursor.cancel()
            cursor.close()
        assert connection.execute("SELECT 7").fetchval() == 7


def test_chinook_loads_with_its_keys(chinook):
    assert chinook.rows("SELECT COUNT(*), SUM(Total) * 100 FROM Invoice") == [(412, 232860)]
    assert chinook.value("SELECT COUNT(*) FROM sys.foreign_keys") == 11
    with fails_with(547):
        chinook.execute("DELETE Artist WHERE ArtistId = 1")
    chinook.empty()
    assert chinook.rows("SELECT name FROM sys.objects") == []
