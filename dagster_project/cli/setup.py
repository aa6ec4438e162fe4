"""Commands that make an installation ready: `migrate` and `doctor`."""

from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

import typer

from dagster_project.cli.output import JsonFlag, print_json, print_table, say
from dagster_project.settings import load_settings
from dagster_project.wording import worded

if TYPE_CHECKING:
    from table_sync.workers.doctor import Check


def migrate(as_json: JsonFlag = False) -> None:
    """Bring rowferry's own tables up to date."""
    from table_sync.registry.gate import head_revision
    from table_sync.registry.migrating import migrate as migrate_to_head

    with closing(load_settings().databases()) as databases:
        changed = migrate_to_head(databases.target)
    if as_json:
        print_json({"revision": head_revision(), "changed": changed})
    else:
        say(f"The schema rowferry {'is now' if changed else 'was already'} at revision {head_revision()}.")


def doctor(as_json: JsonFlag = False) -> None:
    """Check settings, driver, connections, rights, migrations and each worker."""
    checks = list(_checks())
    if as_json:
        print_json(checks)
    else:
        print_table(
            ["Check", "Result", "Detail"],
            [(c.check, "ok" if c.ok else "FAILED", worded(c.detail, c.remedies)) for c in checks],
        )
    if not all(check.ok for check in checks):
        raise typer.Exit(1)


def _checks() -> Iterator["Check"]:
    """Leaves out each check that depends on one that failed."""
    from table_sync.workers import doctor as checks

    yield (settings := checks.attempt("settings", _check_settings))
    yield (driver := checks.attempt("driver", _check_driver))
    if not settings.ok:
        return
    with closing(load_settings().databases()) as databases:
        source = driver
        if driver.ok:
            yield (source := checks.attempt("source", lambda: checks.check_source(databases)))
        yield (target := checks.attempt("target", lambda: checks.check_target(databases.target)))
        if target.ok:
            yield checks.attempt("rights", lambda: checks.check_rights(databases.target))
            yield (
                migrations := checks.attempt("migrations", lambda: checks.check_migrations(databases.target))
            )
            if source.ok and migrations.ok:
                yield from checks.check_workers(databases)


def _check_settings() -> str:
    from table_sync.values.times import find_zone

    settings = load_settings()
    settings.databases().require_source()
    if settings.source_timezone:
        find_zone(settings.source_timezone)
    return f"Both URLs can be read. The home folder is {settings.home}."


def _check_driver() -> str:
    from table_sync.source.driver import check_drivers_load

    return f"Microsoft's ODBC driver loads ({check_drivers_load().name})."
