"""Adds one script to Dagster's pages, which know nothing of sessions and would just go quiet when one ends."""

import re

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Dagster's content policy runs only scripts that carry the page's nonce.
_NONCE = re.compile(r"'nonce-([\w+/=-]+)'")


def watching_the_session(dagster: ASGIApp) -> ASGIApp:
    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        script = b""

        async def with_script(message: Message) -> None:
            nonlocal script
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if nonce := _NONCE.search(headers.get("content-security-policy", "")):
                    script = f'<script type="module" src="/static/session.js" nonce="{nonce[1]}"></script>'.encode()
                    del headers["content-length"]
            elif script and message["type"] == "http.response.body":
                message = {**message, "body": message["body"].replace(b"</head>", script + b"</head>", 1)}
            await send(message)

        await dagster(scope, receive, with_script)

    return app
