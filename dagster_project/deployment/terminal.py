"""What reaches the terminal. Everything else is on the pages of Dagster's UI."""

import logging


def log_only_warnings() -> None:
    # Dagster sets its loggers' levels itself, so the handler has to do the choosing.
    handler = logging.StreamHandler()
    handler.setLevel(logging.WARNING)
    logging.basicConfig(force=True, handlers=[handler], format="%(asctime)s %(levelname)s %(message)s")
