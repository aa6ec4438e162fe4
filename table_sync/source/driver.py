"""Where Microsoft's ODBC Driver 18 lies inside the `mssql-python` installation."""

import ctypes
import importlib
import platform
import sys
from functools import cache
from importlib.resources import files
from pathlib import Path

from table_sync.model.errors import Refused

SYSTEM_LIBRARIES = "On Debian it needs: apt-get install libodbc2 libodbcinst2 libltdl7 libgssapi-krb5-2"
_LINUX_BUILDS = {"alpine": "alpine", "rhel": "rhel", "fedora": "rhel", "suse": "suse", "sles": "suse"}


@cache
def bundled_driver() -> Path:
    libraries = Path(str(files("mssql_python_odbc"))) / "libs"
    processor = "arm64" if platform.machine().lower() in ("arm64", "aarch64") else "x*64"
    if sys.platform == "linux":
        pattern = f"linux/{_linux_build()}/{processor}/lib/libmsodbcsql-18*"
    elif sys.platform == "darwin":
        pattern = f"macos/{processor}/lib/libmsodbcsql.18*"
    else:
        pattern = f"windows/{processor}/msodbcsql18.dll"
    for path in libraries.glob(pattern):
        return path
    raise Refused("mssql-python ships no ODBC driver for this system. Run rowferry on x86-64 or Arm64.")


def check_drivers_load() -> Path:
    """Both drivers need a few system libraries, and fail obscurely without them."""
    try:
        importlib.import_module("pyodbc")
        ctypes.CDLL(str(bundled_driver()))
    except (ImportError, OSError) as error:
        raise Refused(f"The ODBC driver did not load: {error}. {SYSTEM_LIBRARIES}") from None
    return bundled_driver()


def _linux_build() -> str:
    release = platform.freedesktop_os_release()
    families = [release["ID"], *release.get("ID_LIKE", "").split()]
    return next((_LINUX_BUILDS[family] for family in families if family in _LINUX_BUILDS), "debian_ubuntu")
