"""A team's own Dagster project, with rowferry merged in and an asset downstream of a synced table.

    dagster dev -f examples/team_project/definitions.py

It expects a worker that copies orders, with a column `total`, into `public.orders`.
"""

import dagster as dg
import sqlalchemy as sa

from dagster_project import definitions as rowferry
from dagster_project.resources.databases import TargetResource


@dg.asset(deps=[["public", "orders"]], automation_condition=dg.AutomationCondition.eager())
def revenue(target: TargetResource) -> None:
    """What all orders add up to, kept in `public.revenue`."""
    with target.engine.begin() as connection:
        connection.execute(sa.text("CREATE TABLE IF NOT EXISTS revenue (as_of timestamptz, total numeric)"))
        connection.execute(sa.text("INSERT INTO revenue SELECT now(), coalesce(sum(total), 0) FROM orders"))


# Dagster has such a sensor of its own, but it starts switched off.
automation = dg.AutomationConditionSensorDefinition(
    "automation", target=[revenue], default_status=dg.DefaultSensorStatus.RUNNING, minimum_interval_seconds=5
)

defs = dg.Definitions.merge(rowferry.defs, dg.Definitions(assets=[revenue], sensors=[automation]))
