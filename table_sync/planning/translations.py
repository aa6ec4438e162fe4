"""Keeps a database's translated routines on the disk. A thousand take seconds, which a cut-over shouldn't wait for."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import NamedTemporaryFile

from pydantic import TypeAdapter, ValidationError

from table_sync.model.routines import ByHand, Version

Translations = Mapping[str, Version | ByHand]

_KEPT = TypeAdapter(tuple[str, dict[str, Version | ByHand]])


@dataclass(frozen=True)
class KeptTranslations:
    # Without one, nothing is kept.
    file: Path | None = None

    def of(self, basis: object, translate: Callable[[], Translations]) -> Translations:
        """`basis` is all that they are made from. A file that can't be read or written only costs the time."""
        if self.file is None:
            return translate()
        key = hashlib.sha256(f"{_program()} {basis!r}".encode(errors="backslashreplace")).hexdigest()
        with suppress(OSError, ValidationError):
            kept_for, kept = _KEPT.validate_json(self.file.read_bytes())
            if kept_for == key:
                return kept
        made = translate()
        with suppress(OSError, ValueError):
            content = _KEPT.dump_json((key, dict(made)))
            self.file.parent.mkdir(exist_ok=True)
            with NamedTemporaryFile(dir=self.file.parent, delete=False) as unfinished:
                unfinished.write(content)
            Path(unfinished.name).replace(self.file)
        return made


@cache
def _program() -> str:
    """Changes with any line of the engine, and with its parser."""
    digest = hashlib.sha256(version("sqlglot").encode())
    for file in sorted(
        each for each in Path(__file__).parents[1].rglob("*") if each.suffix in (".py", ".sql")
    ):
        digest.update(file.read_bytes())
    return digest.hexdigest()
