"""Reads the files that users write, as editors save them."""

import codecs
from pathlib import Path

from table_sync.model.errors import Refused

_MOST_MEGABYTES = 50


def read_at_most(path: Path, megabytes: int) -> bytes:
    try:
        with path.open("rb") as opened:
            data = opened.read(megabytes * 2**20 + 1)
    except OSError as error:
        raise Refused(f"Can't read {path}: {error.strerror}.") from None
    if len(data) > megabytes * 2**20:
        raise Refused(f"{path} is larger than {megabytes} MB, which is the most that rowferry reads.")
    return data


def read_sql_file(path: Path) -> str:
    """UTF-8, or UTF-16 with a byte order mark."""
    data = read_at_most(path, _MOST_MEGABYTES)
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise Refused(f"{path} is neither UTF-8 nor UTF-16 with a byte order mark. Save it as UTF-8.")
    return text.replace("\r\n", "\n")
