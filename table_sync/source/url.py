"""Reads ROWFERRY_SOURCE_URL: a URL, or the connection string of an application."""

import json
import re
from dataclasses import dataclass, field, replace

from table_sync.model.errors import Refused
from table_sync.model.servers import SOURCE_URL
from table_sync.model.urls import password_hint, split_url, unwrap

_SETTING = SOURCE_URL
_SHAPE = "mssql://user:password@host:1433/database"

# The ODBC keyword for each spelling, without case, spaces and underscores.
_KEYWORDS = {
    spelling: keyword
    for keyword, spellings in {
        "Server": "server datasource address addr networkaddress servername",
        "Database": "database initialcatalog databasename",
        "UID": "uid userid user username",
        "PWD": "pwd password",
        "Driver": "driver",
        "Encrypt": "encrypt",
        "TrustServerCertificate": "trustservercertificate",
        "HostnameInCertificate": "hostnameincertificate",
        "ServerCertificate": "servercertificate",
        "ServerSPN": "serverspn",
        "Trusted_Connection": "trustedconnection integratedsecurity",
        "Authentication": "authentication",
        "ApplicationIntent": "applicationintent",
        "MultiSubnetFailover": "multisubnetfailover",
        "PacketSize": "packetsize",
    }.items()
    for spelling in spellings.split()
}
# These tune the application that the string was copied from.
_IGNORED = re.compile(
    "multipleactiveresultsets|marsconnection|persistsecurityinfo|pooling|(min|max)poolsize|app|applicationname"
    "|(connect|connection|login|command)?timeout|connectretry(count|interval)|workstationid|enlist|provider"
    "|connectionlifetime|loadbalancetimeout|charset"
)
# Azure's logins without a password. The drivers know them under other names or not at all, so rowferry gets the token.
DEFAULT_AZURE_LOGIN, MANAGED_IDENTITY = "ActiveDirectoryDefault", "ActiveDirectoryManagedIdentity"
_AUTHENTICATIONS = {
    "activedirectorydefault": DEFAULT_AZURE_LOGIN,
    "activedirectorymanagedidentity": MANAGED_IDENTITY,
    "activedirectorymsi": MANAGED_IDENTITY,
}
_SWITCHES = ("Encrypt", "TrustServerCertificate", "Trusted_Connection", "MultiSubnetFailover")
_SWITCH_VALUES = {
    **dict.fromkeys(("yes", "true", "1", "on", "sspi", "mandatory"), "yes"),
    **dict.fromkeys(("no", "false", "0", "off", "optional"), "no"),
    "strict": "strict",
}
_PAIR = re.compile(
    r"""[\s;]*(?P<name>[^=;]+?)\s*=\s*
    (?:"(?P<double>(?:[^"]|"")*)"|'(?P<single>(?:[^']|'')*)'|\{(?P<braced>(?:[^}]|\}\})*)\}|(?P<bare>[^;]*?))
    \s*(?:;[\s;]*|\Z)""",
    re.VERBOSE,
)
_QUOTE_PASSWORD = 'If the password holds a semicolon, put it in double quotes: Password="a;b".'


@dataclass(frozen=True)
class SourceUrl:
    database: str | None
    driver: str | None
    keywords: dict[str, str] = field(repr=False)
    # What to add when the login is refused.
    hint: str

    @property
    def address(self) -> str:
        return self.keywords["Server"].removeprefix("tcp:")

    def without(self, *names: str) -> "SourceUrl":
        return replace(
            self, keywords={name: value for name, value in self.keywords.items() if name not in names}
        )

    def connection_string(self, database: str | None, **further: str) -> str:
        keywords = {**further, **self.keywords, **({"Database": database} if database else {})}
        return ";".join(f"{name}={_odbc_value(value)}" for name, value in keywords.items())


def parse_source_url(text: str | None, setting: str = _SETTING) -> SourceUrl:
    """`setting` is where the text came from."""
    try:
        return _parsed(text)
    except Refused as error:
        raise Refused(str(error).replace(_SETTING, setting), error.field, *error.remedies) from None


def _parsed(text: str | None) -> SourceUrl:
    if not text or not text.strip():
        raise Refused(f"{_SETTING} is not set. Put it in the environment or in .env, as {_SHAPE}.")
    pairs, hint = _read(_from_json(text))
    keywords = {_keyword(name): value for name, value in pairs if not _IGNORED.fullmatch(_plain(name))}
    for name in _SWITCHES:
        if name in keywords:
            keywords[name] = _switch(name, keywords[name])
    keywords["Server"] = _server(keywords.get("Server", ""))
    if keywords.get("PWD") in ("your_password", "your_password_here"):
        raise Refused(f"{_SETTING} still holds {{your_password}}. Replace it, braces too, with the password.")
    if "Authentication" in keywords:
        keywords["Authentication"] = _authentication(keywords["Authentication"])
    elif "UID" not in keywords and keywords.get("Trusted_Connection") != "yes":
        raise Refused(f"{_SETTING} names no user. Write it as {_SHAPE}.")
    # Older drivers, which a URL can name, would not encrypt or check the certificate by themselves.
    keywords.setdefault("Encrypt", "yes")
    return SourceUrl(keywords.pop("Database", None), keywords.pop("Driver", None), keywords, hint)


def _from_json(text: str) -> str:
    """Takes the value out of a whole line of appsettings.json."""
    if not re.match(r'\s*"[^"=]+"\s*:\s*"', text):
        return unwrap(text)
    try:
        (value,) = json.loads("{" + text.strip().rstrip(",") + "}").values()
    except ValueError:
        raise Refused(f"Can't read {_SETTING}. Paste only the connection string itself.") from None
    return str(value)


def _read(text: str) -> tuple[list[tuple[str, str]], str]:
    if jdbc := re.match(r"(?:jdbc:)?sqlserver://([^;@:]+(?::\d+)?)(;[^@]*=.*)", text, re.IGNORECASE):
        text = f"Server={jdbc[1]}{jdbc[2]}"
    if not re.match(r"[\w+]+://", text):
        braces = re.search(r"(?i)password\s*=\s*\{", text)
        return _pairs(
            text
        ), ' Braces around a password are dropped; to keep them, write "{…}".' if braces else ""
    url = split_url(text, _SETTING, _SHAPE)
    if not re.fullmatch(r"mssql(\+\w+)?|sqlserver", url.scheme):
        raise Refused(f"{_SETTING} must start with mssql://, as in {_SHAPE}.")
    if "odbc_connect" in url.options:
        return _pairs(url.options["odbc_connect"]), ""
    parts = {"Server": url.address, "UID": url.user, "PWD": url.password, "Database": url.database}
    return [*((name, value) for name, value in parts.items() if value), *url.options.items()], password_hint(
        text
    )


def _pairs(text: str) -> list[tuple[str, str]]:
    pairs: list[tuple[str, str]] = []
    position = 0
    while position < len(text):
        found = _PAIR.match(text, position)
        follows_password = bool(pairs) and _KEYWORDS.get(_plain(pairs[-1][0])) == "PWD"
        # What follows a password may be the rest of it, so it is never repeated in a message.
        if follows_password and not (found and _is_known(found["name"])):
            raise Refused(f"Can't read what follows the password in {_SETTING}. {_QUOTE_PASSWORD}")
        if found is None or not (pairs or _is_known(found["name"])):
            raise Refused(
                f"Can't read {_SETTING}. Write it as {_SHAPE}, or as Server=…;User Id=…;Password=…."
            )
        quoted = (("double", '"'), ("single", "'"), ("braced", "}"))
        value = "".join((found[group] or "").replace(quote * 2, quote) for group, quote in quoted)
        pairs.append((found["name"], value + (found["bare"] or "")))
        position = found.end()
    return pairs


def _plain(name: str) -> str:
    return re.sub(r"[\s_]", "", name).lower()


def _is_known(name: str) -> bool:
    return _plain(name) in _KEYWORDS or bool(_IGNORED.fullmatch(_plain(name)))


def _keyword(name: str) -> str:
    if _plain(name) not in _KEYWORDS:
        raise Refused(
            f"{_SETTING} has the option {name!r}, which rowferry doesn't know. Correct or remove it."
        )
    return _KEYWORDS[_plain(name)]


def _switch(name: str, value: str) -> str:
    if value.lower() not in _SWITCH_VALUES:
        raise Refused(f"{name} in {_SETTING} must be yes or no.")
    return _SWITCH_VALUES[value.lower()]


def _authentication(written: str) -> str:
    return _AUTHENTICATIONS.get(_plain(written).replace("-", ""), written.replace(" ", ""))


def _server(written: str) -> str:
    """Gives `host`, `host,port` or `host\\instance`, the forms that the driver reads."""
    found = re.fullmatch(
        r"(?:tcp:)?(?:\[(?P<ipv6>[\da-f:]+)\]|(?P<host>[\w.()-]+))(?:\\+(?P<instance>[\w$#-]+))?"
        r"(?:\s*[,:]\s*(?P<port>\d{1,5}))?",
        written.strip(),
        re.IGNORECASE,
    )
    if found is None or int(found["port"] or 1) > 65535:
        raise Refused(f"Can't read the host and port in {_SETTING}. Write host, host,1433 or host\\instance.")
    host = found["ipv6"] or found["host"]
    if host.lower() in (".", "(local)"):
        host = "localhost"
    if found["port"]:
        return f"tcp:{host},{found['port']}"
    return f"{host}\\{found['instance']}" if found["instance"] else host


def _odbc_value(value: str) -> str:
    return value if re.fullmatch(r"[\w.,:\\-]+", value) else "{" + value.replace("}", "}}") + "}"
