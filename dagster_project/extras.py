"""Optional parts of the installation."""

import re
import shlex
import sys
from importlib.metadata import requires
from importlib.util import find_spec
from typing import Literal

from table_sync.model import Refused

Extra = Literal["youtube", "cluster"]

_MODULES: dict[Extra, tuple[str, ...]] = {
    "youtube": ("yt_dlp",),
    "cluster": ("dagster_celery", "dagster_postgres", "redis"),
}


def require_extra(extra: Extra) -> None:
    if not all(find_spec(module) for module in _MODULES[extra]):
        raise Refused(f"This needs the extra rowferry[{extra}]. Install it with: {_install_command(extra)}")


def _install_command(extra: Extra) -> str:
    """Names the extra's own packages: rowferry's wheel may be gone, and its bare name someone else's."""
    listed = (line.partition(";") for line in requires("rowferry") or [])
    packages = [package.strip() for package, _, marker in listed if re.search(f"['\"]{extra}['\"]", marker)]
    installer = [sys.executable, "-m", "pip", "install"]
    if find_spec("pip") is None:
        installer = ["uv", "pip", "install", "--python", sys.executable]
    return shlex.join([*installer, *packages])
