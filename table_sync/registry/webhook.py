"""Posts notifications to a webhook, in the shape of a Slack message."""

import html
import logging

_TIMEOUT_SECONDS = 5
log = logging.getLogger(__name__)


def post_notification(url: str, message: str) -> None:
    """Logs a failure and goes on: a webhook must not fail a pass."""
    import httpx

    # httpx logs each request's URL, and a webhook's URL is its secret.
    logging.getLogger("httpx").setLevel(logging.WARNING)
    # Slack reads <…> as a link or a mention, also inside a table's name or an error.
    body = {"text": html.escape(message, quote=False), "mrkdwn": False}
    try:
        response = httpx.post(url, json=body, timeout=_TIMEOUT_SECONDS)
    except Exception as error:
        log.warning("The webhook was not reached (%s). Check ROWFERRY_WEBHOOK_URL.", type(error).__name__)
        return
    if not response.is_success:
        log.warning("The webhook answered %s. Check ROWFERRY_WEBHOOK_URL.", response.status_code)
