"""Makes faults hit running passes while writers commit out of order, then compares both sides.

    python -m benchmarks.faults [--faults 200] [--seed 1]

The source is a private stand-in, or the server in ROWFERRY_TEST_SOURCE_URL, which is never
restarted: its connections are cut instead. Exits with 1 if a row was lost, doubled, changed or left behind.
"""

import argparse
import json
import os
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from benchmarks.faults.run import fault_run
from table_sync.model.errors import RowferryError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    source_url = os.environ.get("ROWFERRY_TEST_SOURCE_URL")
    try:
        with tempfile.TemporaryDirectory() as folder:
            report = fault_run(Path(folder), arguments.faults, arguments.seed, source_url)
    except RowferryError as error:
        sys.exit(str(error))
    print(json.dumps(asdict(report), indent=2))
    sys.exit(0 if report.is_clean else 1)


if __name__ == "__main__":
    main()
