"""Splits a database URL whose password was pasted in without being escaped."""

import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote

from table_sync.model.errors import Refused

# The password runs to the last @ that a host follows, so it may hold @ # / ? and ; as they are.
_URL = re.compile(
    r"(?P<scheme>[\w+]+)://"
    r"(?:(?P<user>[^:/?]*)(?::(?P<password>.*))?@)?"
    r"(?P<address>[^@/?]*)(?:/(?P<database>[^@?]*))?(?:\?(?P<query>[^@]*))?",
    re.DOTALL,
)


@dataclass(frozen=True)
class UrlParts:
    scheme: str
    user: str | None
    password: str | None = field(repr=False)
    address: str
    database: str | None
    options: dict[str, str] = field(repr=False)


def unwrap(text: str) -> str:
    """Drops the spaces and the quotes that come along when a value is pasted."""
    text = text.strip()
    return text[1:-1].strip() if text[:1] in ("'", '"') and text[-1] == text[0] else text


def split_url(text: str, setting: str, shape: str) -> UrlParts:
    found = _URL.fullmatch(unwrap(text))
    if found is None:
        raise Refused(f"Can't read {setting}. Write it as {shape}.")
    return UrlParts(
        scheme=found["scheme"].lower(),
        user=unquote(found["user"] or "") or None,
        password=_password(found["password"]),
        address=unquote(found["address"]),
        database=unquote(found["database"] or "") or None,
        options=dict(parse_qsl(found["query"] or "")),
    )


def password_hint(url: str) -> str:
    """What to add to a refused login when the password could be read in two ways."""
    found = _URL.fullmatch(unwrap(url))
    if found is None or _password(found["password"]) == found["password"]:
        return ""
    return " In a URL, % and two hex digits stand for one character; write a plain % as %25."


def _password(written: str | None) -> str | None:
    """A % that starts no valid escape shows that the password wasn't escaped at all."""
    if written is None or re.search(r"%(?![0-9a-fA-F]{2})", written):
        return written
    decoded = unquote(written)
    return written if "\ufffd" in decoded or not decoded.isprintable() else decoded
