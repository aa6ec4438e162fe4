from tests.dagster_project.in_process import project

__all__ = ["project"]
