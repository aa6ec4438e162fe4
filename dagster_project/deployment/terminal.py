"""What reaches the terminal. Everything else is on the pages of Dagster's UI."""

import logging
import warnings

import dagster as dg


def log_only_warnings() -> None:
    # Dagster sets its loggers' levels itself, so the handler has to do the choosing.
    handler = logging.StreamHandler()
    handler.setLevel(logging.WARNING)
    logging.basicConfig(force=True, handlers=[handler], format="%(asctime)s %(levelname)s %(message)s")
    # Dagster warns of beta parameters that it passes itself.
    warnings.simplefilter("ignore", dg.BetaWarning)
