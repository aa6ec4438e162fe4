"""rowferry's definitions with its own settings. A project of your own can merge `defs` into its definitions."""

from dagster_project.assembly import rowferry_definitions

defs = rowferry_definitions()
