"""Small limits, so that a few rows take the paths of a large table."""

from dataclasses import replace

from table_sync.planning.databases import Databases


def use_limits(monkeypatch, **changes):
    """For every `Databases` of this test, those that commands make included."""
    monkeypatch.setattr(Databases, "limits", replace(Databases.limits, **changes))
