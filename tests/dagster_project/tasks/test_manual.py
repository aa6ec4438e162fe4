"""What the manual shows of the queue, run."""

import re
from pathlib import Path

from benchmarks import queue_live_check

MANUAL = "".join(
    page.read_text(encoding="utf-8") for page in Path(__file__).parents[3].glob("docs/*/queue.md")
)


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)


def test_the_examples_work(queue):
    names = {}
    for example in examples("python"):
        exec(example, names)
    own_type = names["COUNT_WORDS"]
    assert own_type.run(own_type.check({"text": "pull hard"}), print) == {"words": 2}
    with queue.database.write() as connection:
        connection.execute(*examples("sql"))
    assert queue.claim("w").parameters == {"query": "sculling"}


def test_the_live_check_passes_only_when_every_scrape_delivers(queue, youtube):
    youtube.channels["@YouTube"] = youtube.found = youtube.chart = list(range(60))
    assert queue_live_check.check()
    youtube.found = []
    assert not queue_live_check.check()
