"""The databases of a fault run, and the relays through which its passes reach them."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from demo_stack.local import LOOPBACK
from demo_stack.postgres import Postgres
from demo_stack.relay import Relay
from demo_stack.standin.process import StandIn
from tests.databases import Source, unique_name


@dataclass(frozen=True)
class Servers:
    source: Source
    # None when the source is someone else's server.
    stand_in: StandIn | None
    postgres: Postgres
    to_source: Relay
    to_target: Relay

    @property
    def relayed_urls(self) -> tuple[str, str]:
        target_url = self.postgres.url().replace(f":{self.postgres.port}/", f":{self.to_target.port}/")
        return self.source.url_with(port=self.to_source.port), target_url


@contextmanager
def started(folder: Path, source_url: str | None) -> Iterator[Servers]:
    with ExitStack() as stack:
        stand_in = None
        if source_url is None:
            storage = stack.enter_context(Postgres(folder / "storage", fsync=False))
            stand_in = stack.enter_context(StandIn(folder / "standin", storage))
            source_url = stand_in.url()
        address = urlsplit(source_url)
        # A killed server loses nothing that the kernel holds, so fsync would only cost time.
        postgres = stack.enter_context(Postgres(folder / "target", fsync=False))
        yield Servers(
            stack.enter_context(_new_database(source_url)),
            stand_in,
            postgres,
            stack.enter_context(Relay(address.port or 1433, server_host=address.hostname or LOOPBACK)),
            stack.enter_context(Relay(postgres.port)),
        )


@contextmanager
def _new_database(server_url: str) -> Iterator[Source]:
    name = unique_name("faults")
    with closing(Source(server_url, "master")) as master:
        master.execute(f"CREATE DATABASE {name}")
        master.close()
        try:
            with closing(Source(server_url, name)) as source:
                yield source
        finally:
            master.execute(f"DROP DATABASE {name}")
