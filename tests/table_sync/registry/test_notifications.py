from datetime import UTC, datetime

import pytest

from table_sync.model.results import PassResult
from table_sync.model.workers import WorkerSettings
from table_sync.registry.history import record_pass
from table_sync.registry.notifications import mark_read, unread
from table_sync.registry.workers import insert_worker
from table_sync.target.connection import open_target

TIMEOUT = "The source timed out."
MISSING = "The table is missing."


@pytest.fixture
def engine(target):
    opened = open_target(target.url)
    yield opened
    opened.dispose()


def record(engine, errors, table="Orders", **settings):
    """Adds a worker, and a finished pass for each error. None is an idle pass, and a number one that copies."""
    worker = WorkerSettings(
        source_database="Shop", source_table=table, target_table=table.lower(), pk_column="Id", **settings
    )
    with engine.begin() as connection:
        worker_id = insert_worker(connection, worker).id
        for error in errors:
            outcome = (
                {"status": "error", "error": error}
                if isinstance(error, str)
                else {"status": "ok", "rows_inserted": error or 0}
            )
            result = PassResult(worker_id=worker_id, **outcome)
            record_pass(connection, result, datetime.now(UTC), None, in_dagster=False)


def kinds(engine, admin="operator"):
    return [
        notification.kind for notification in sorted(unread(engine, admin, 100), key=lambda each: each.id)
    ]


@pytest.mark.parametrize(
    ("errors", "settings", "expected"),
    [
        ([None, None], {}, []),
        ([None, None], {"notify_on_success": True}, []),
        ([5, None, 7], {"notify_on_success": True}, ["ok"]),
        ([TIMEOUT, TIMEOUT, TIMEOUT, None, None], {}, ["error", "recovered"]),
        ([TIMEOUT, MISSING], {}, ["error", "error"]),
        ([TIMEOUT, None, TIMEOUT], {}, ["error", "recovered", "error"]),
        (["9 rows are set aside. Key 7.", "1,200 rows are set aside. Key 8."], {}, ["error"]),
        (["1 row is set aside. Key 7.", "2 rows are set aside. Key 7."], {}, ["error"]),
        ([TIMEOUT, None], {"notify_on_error": False}, []),
        ([TIMEOUT, 5], {"notify_on_error": False, "notify_on_success": True}, ["ok"]),
    ],
)
def test_a_worker_notifies_by_its_flags_and_once_for_one_reason(engine, errors, settings, expected):
    record(engine, errors, **settings)
    assert kinds(engine) == expected


def test_a_notification_names_the_tables_and_the_cause(engine):
    record(engine, [TIMEOUT])
    assert (
        unread(engine, "operator", 1)[0].message
        == f"Worker 1 (Shop.dbo.Orders → public.orders) failed: {TIMEOUT}"
    )


def test_only_the_owner_sees_and_reads_a_notification(engine):
    record(engine, [TIMEOUT, None], owner_user_id="operator")
    assert kinds(engine, "auditor") == []
    mark_read(engine, "auditor")
    assert kinds(engine) == ["error", "recovered"]
    mark_read(engine, "operator", [unread(engine, "operator", 1)[0].id])
    assert kinds(engine) == ["recovered"]


def test_every_admin_hears_of_a_worker_without_an_owner(engine):
    record(engine, [TIMEOUT])
    assert kinds(engine, "operator") == kinds(engine, "auditor") == ["error"]


def test_a_hundred_successes_fold_into_one_behind_the_error(engine):
    record(engine, [TIMEOUT], table="Lines")
    record(engine, [2] * 100, notify_on_success=True)
    error, success = unread(engine, "operator", 100)
    assert error.kind == "error"
    assert success.message.endswith("copied 200 rows in 100 passes.")
