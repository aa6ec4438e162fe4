from contextlib import ExitStack, closing

import pytest

from table_sync.source.server import SourceServer


@pytest.fixture
def session_at():
    """Opens a session on a URL's database, until the test ends."""
    with ExitStack() as opened:
        yield lambda url: opened.enter_context(
            opened.enter_context(closing(SourceServer(url, 10, 60))).session(None)
        )
