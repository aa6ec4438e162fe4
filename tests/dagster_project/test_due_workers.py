"""The sensor and its job, in this process, on the instance that `up` would use."""

import os
from datetime import timedelta
from unittest import mock

import dagster as dg
import pytest
from dagster._core.test_utils import create_run_for_test

from dagster_project.assets.pass_events import SYNCED_TABLE
from dagster_project.assets.run_plan import RunPlan
from dagster_project.definitions import defs
from dagster_project.deployment import heartbeat
from dagster_project.deployment.instance import open_instance
from dagster_project.sensors.due_workers import due_workers
from dagster_project.settings import load_settings
from table_sync.model.errors import Refused
from tests.dagster_project.installation import add_worker, insert_worker

STATUS = dg.DagsterRunStatus


@pytest.fixture
def instance(rowferry):
    with mock.patch.dict(os.environ), open_instance(load_settings()) as opened:
        yield opened


def tick(instance):
    with dg.build_sensor_context(
        instance_ref=instance.get_ref(), definitions=defs, resources=defs.resources
    ) as context:
        return defs.resolve_sensor_def(due_workers.name).evaluate_tick(context)


def started(instance):
    return [n for request in tick(instance).run_requests for n in RunPlan.from_tags(request.tags).worker_ids]


def execute(instance, job="sync_worker", **options):
    return defs.resolve_job_def(job).execute_in_process(instance=instance, raise_on_error=False, **options)


def plan(target, *worker_ids):
    return RunPlan(list(worker_ids), target.value("SELECT now()")).tags


def test_an_enabled_worker_runs_when_the_gate_is_open_and_a_disabled_one_does_not(instance, source, target):
    enabled, _ = add_worker(source, target)
    disabled, _ = add_worker(source, target, worker_enabled=False)
    assert due_workers.default_status == dg.DefaultSensorStatus.RUNNING
    assert started(instance) == [enabled]
    assert instance.get_dynamic_partitions("rowferry_workers") == [str(enabled), str(disabled)]


def test_while_migrations_are_pending_the_tick_skips_and_touches_no_table(instance, source, target):
    add_worker(source, target)
    target.execute("DELETE FROM rowferry.alembic_version")
    target.execute("DROP TABLE rowferry.pass_leases, rowferry.passes")
    result = tick(instance)
    assert result.run_requests == []
    assert "Migrations are pending" in result.skip_message
    assert instance.get_dynamic_partitions("rowferry_workers") == []


def test_without_a_target_the_tick_names_the_setting(instance, monkeypatch):
    monkeypatch.delenv("ROWFERRY_TARGET_URL")
    assert "ROWFERRY_TARGET_URL is not set" in tick(instance).skip_message


def test_a_first_load_goes_parents_first_and_a_cycle_of_foreign_keys_stops_nobody(instance, source, target):
    (child, children), (parent, parents), (left, lefts), (right, rights) = (
        add_worker(source, target) for _ in range(4)
    )
    for table, refers_to in [(children, parents), (lefts, rights), (rights, lefts), (parents, parents)]:
        target.execute(f"ALTER TABLE {table} ADD FOREIGN KEY (id) REFERENCES {refers_to}")
    assert started(instance) in ([parent, left], [parent, right])
    assert execute(instance, tags=plan(target, parent)).success
    assert child in started(instance)


def test_a_worker_is_not_started_while_a_run_has_yet_to_serve_it(instance, source, target):
    waiting, served, by_hand = (add_worker(source, target, interval_seconds=1)[0] for _ in range(3))
    create_run_for_test(instance, "sync_worker", status=STATUS.STARTED, tags=plan(target, waiting, served))
    create_run_for_test(instance, "sync_worker", tags={"dagster/partition": str(by_hand)})
    target.execute(
        "UPDATE rowferry.db_migration_workers SET last_run_finished_at = now() WHERE id = %s", [served]
    )
    assert started(instance) == [served]


def test_a_run_that_went_silent_is_failed_and_its_worker_starts_again(instance, source, target, monkeypatch):
    worker, _ = add_worker(source, target)
    run = create_run_for_test(instance, "sync_worker", status=STATUS.STARTED, tags=plan(target, worker))
    someone_elses = create_run_for_test(instance, "reports", status=STATUS.STARTED)
    assert started(instance) == []
    monkeypatch.setattr(heartbeat, "_SILENCE_LIMIT", timedelta(0))
    assert started(instance) == [worker]
    assert instance.get_run_by_id(run.run_id).status == STATUS.FAILURE
    assert instance.get_run_by_id(someone_elses.run_id).status == STATUS.STARTED


def test_among_many_workers_the_one_whose_process_died_gets_a_run_of_its_own(instance, source, target):
    crashed, *others = (insert_worker(source, target, f"t{n}", f"t{n}") for n in range(13))
    run = create_run_for_test(
        instance, "sync_worker", status=STATUS.STARTED, tags=plan(target, crashed, *others)
    )
    target.execute(
        "INSERT INTO rowferry.pass_leases "
        "(worker_id, token, machine, pid, process_started, run_id, heartbeat_at) "
        "VALUES (%s, gen_random_uuid(), 'elsewhere', 1, 0, %s, now() - interval '1 hour')",
        [crashed, run.run_id],
    )
    groups = [RunPlan.from_tags(request.tags).worker_ids for request in tick(instance).run_requests]
    assert groups == [others, [crashed]]
    assert instance.get_run_by_id(run.run_id).status == STATUS.FAILURE


def test_a_scheduled_run_passes_over_workers_that_were_paused_removed_or_run_meanwhile(
    instance, source, target
):
    paused, _ = add_worker(source, target, worker_enabled=False)
    fresh, _ = add_worker(source, target, last_run_finished_at=target.value("SELECT now()"))
    due, _ = add_worker(source, target)
    assert execute(instance, tags=plan(target, paused, fresh, 999, due)).success
    assert target.rows("SELECT worker_id FROM rowferry.passes") == [(due,)]


def test_a_run_by_hand_needs_a_worker_and_says_so(instance):
    [failure] = execute(instance).get_step_failure_events()
    assert "Choose a partition" in failure.step_failure_data.error.message


def test_a_pass_by_the_command_line_is_reported_once(instance, rowferry, source, target):
    worker, _ = add_worker(source, target, worker_enabled=False)
    assert rowferry("sync", worker).code == 0
    tick(instance)
    tick(instance)
    [record] = instance.fetch_materializations(SYNCED_TABLE, limit=5).records
    assert record.partition_key == str(worker)
    assert record.asset_materialization.metadata["rows_inserted"].value == 3


def test_the_check_finds_a_changed_value_and_runs_only_on_its_own(instance, source, target):
    worker, table = add_worker(source, target)
    tick(instance)
    for job in ("sync_worker", "__ASSET_JOB"):
        selection = [SYNCED_TABLE] if job == "__ASSET_JOB" else None
        result = execute(instance, job, partition_key=str(worker), asset_selection=selection)
        assert result.success
        assert result.get_asset_check_evaluations() == []

    [equal] = execute(instance, "verify_workers").get_asset_check_evaluations()
    target.execute(f"UPDATE {table} SET total = 0 WHERE id = 2")
    [changed] = execute(instance, "verify_workers").get_asset_check_evaluations()
    assert (equal.passed, equal.metadata["rows_compared"].value) == (True, 3)
    assert (changed.passed, changed.metadata["different"].value) == (False, 1)


def test_another_instances_dagster_yaml_is_not_overwritten(rowferry):
    file = load_settings().private_home() / "dagster.yaml"
    file.write_text("run_retries:\n  enabled: true\n")
    with pytest.raises(Refused, match="ROWFERRY_HOME"):
        open_instance(load_settings())
    assert "run_retries" in file.read_text()


@pytest.mark.parametrize("storage", ["rowferry's", "Dagster's default"])
def test_old_runs_go_with_their_files_and_failures_are_kept_longer(
    storage, instance, source, target, tmp_path, monkeypatch
):
    if storage != "rowferry's":
        (tmp_path / "theirs").mkdir()
        instance = dg.DagsterInstance.local_temp(str(tmp_path / "theirs"), {"telemetry": {"enabled": False}})
    worker, _ = add_worker(source, target)
    tick(instance)
    instance.report_runless_asset_event(dg.AssetMaterialization(SYNCED_TABLE, partition=str(worker)))
    old, newest = (execute(instance, partition_key=str(worker)).run_id for _ in range(2))
    failed = execute(instance).run_id
    theirs = create_run_for_test(instance, "reports", status=STATUS.SUCCESS).run_id

    def kept_after_purge():
        result = execute(instance, "purge_history")
        assert result.success
        instance.delete_run(result.run_id)
        return set(instance.get_run_ids())

    assert kept_after_purge() == {old, newest, failed, theirs}
    assert len(instance.fetch_materializations(SYNCED_TABLE, limit=5).records) == 3

    monkeypatch.setenv("ROWFERRY_KEEP_RUNS_HOURS", "1e-9")
    assert kept_after_purge() == {newest, failed, theirs}
    assert list(tmp_path.rglob(f"{old}*")) == []
    assert [r.run_id for r in instance.fetch_materializations(SYNCED_TABLE, limit=5).records] == [newest]

    monkeypatch.setenv("ROWFERRY_KEEP_FAILED_RUNS_HOURS", "1e-9")
    assert kept_after_purge() == {newest, theirs}
