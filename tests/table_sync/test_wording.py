"""The engine gives remedies as data, so that each front door can put them in its own words."""

import ast
import re
from pathlib import Path

import table_sync
from dagster_project.wording import worded
from table_sync.model.remedies import by_action, by_setting, by_statement

# These two exist only on the command line.
FLAG_OR_COMMAND = re.compile(r"(?<![\w-])--[a-z]{2,}\b(?!_)|`rowferry (?!migrate|doctor)\w+")


def texts(path):
    tree = ast.parse(path.read_text(encoding="utf-8"))
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    constants = (node for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in docstrings)
    return [node.value for node in constants if isinstance(node.value, str)]


def test_no_text_of_the_engine_names_a_flag_or_a_command():
    paths = Path(table_sync.__file__).parent.rglob("*.py")
    assert [(path.name, text) for path in paths for text in texts(path) if FLAG_OR_COMMAND.search(text)] == []


def test_the_command_line_words_remedies_so_that_they_can_be_pasted():
    remedies = [
        by_setting("To copy them", "gaps", "fill"),
        by_setting("To name a key", "pk_column"),
        by_action("If they should go", "sync", "dbo.[a; rm b]", "allow_deletes"),
        by_statement("To add it", "ALTER TABLE t ADD c int;"),
    ]
    assert worded("It stopped.", remedies) == (
        "It stopped. To copy them, use --gaps fill. To name a key, use --pk. "
        "If they should go, run `rowferry sync 'dbo.[a; rm b]' --allow-deletes`. "
        "To add it, run: ALTER TABLE t ADD c int;"
    )
