"""One pass in a process of its own, which tells how far it is."""

import logging
import multiprocessing
from contextlib import closing, suppress
from multiprocessing.connection import Connection

from table_sync.model.errors import RowferryError
from table_sync.model.limits import Limits
from table_sync.model.results import PassResult
from table_sync.planning.databases import Databases
from table_sync.sync import passes
from table_sync.sync.state.options import PassOptions

_PATIENCE_SECONDS = 180
# As under the schedule, but short enough to end many of these small passes.
TIME_LIMIT_SECONDS = 0.5
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["benchmarks.faults.preloaded"])


class PassProcess:
    def __init__(
        self,
        urls: tuple[str, str],
        worker_id: int,
        *,
        retries: bool = False,
        time_limit: float = TIME_LIMIT_SECONDS,
    ) -> None:
        self.batches = 0
        # What the pass retried after, and what it ended with.
        self.errors: list[str] = []
        self.result: PassResult | None = None
        self._news, sender = _CONTEXT.Pipe(duplex=False)
        self.process = _CONTEXT.Process(
            target=_run, args=(urls, worker_id, retries, time_limit, sender), daemon=True
        )
        self.process.start()
        sender.close()

    def wait_for_batches(self, count: int) -> None:
        """Returns early if the pass ends."""
        while self.batches < count and self._listen():
            pass

    def finish(self) -> None:
        while self._listen():
            pass
        self.process.join()

    def met(self, words: str) -> bool:
        self.finish()
        return any(words in error for error in self.errors)

    def _listen(self) -> bool:
        if not self._news.poll(_PATIENCE_SECONDS):
            self.process.kill()
            raise RowferryError(f"A pass hung for {_PATIENCE_SECONDS} seconds.")
        with suppress(EOFError):
            match self._news.recv():
                case str(error):
                    self.errors.append(error)
                case PassResult() as result:
                    self.result = result
                    self.errors += [result.error] if result.error else []
                case _:
                    self.batches += 1
            return True
        return False


def _run(urls: tuple[str, str], worker_id: int, retries: bool, time_limit: float, sender: Connection) -> None:
    # A hundred rows then take several batches, and often a split load.
    limits = Limits(
        batch_bytes=20_000,
        batch_rows=2000,
        mirror_batch_rows=100,
        load_range_rows=40,
        retry_pauses_seconds=(0.1,) if retries else (),
    )
    options = PassOptions(time_limit_seconds=time_limit)

    def pass_on(record: logging.LogRecord) -> bool:
        sender.send(record.getMessage())
        return False

    passes.log.setLevel(logging.INFO)
    passes.log.addFilter(pass_on)
    with closing(Databases(*urls, limits=limits)) as databases:
        try:
            sender.send(passes.run_pass(databases, worker_id, options, on_progress=sender.send))
        except RowferryError as error:
            sender.send(str(error))
