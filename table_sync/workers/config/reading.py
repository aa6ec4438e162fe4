"""Reads `rowferry.yaml`, without a database."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from table_sync.model.errors import Refused
from table_sync.model.text_files import read_at_most
from table_sync.workers.config.mistakes import Mistakes, Place, nearest
from table_sync.workers.config.shape import ColumnOptions, DatabaseOptions, Document, TableOptions

_MOST_MEGABYTES = 10
# Aliases can make a small file stand for a huge one.
_MOST_VALUES = 1_000_000
_DEEPEST = 12

# Under these keys stand users' own names, which are kept as they are written.
_NAMES_AS_KEYS = ("tables", "columns")
_NAMES_AS_VALUES = (
    "database",
    "target",
    "target_schema",
    "name",
    "pk",
    "changed_column",
    "skip_columns",
    "trim",
    "exclude",
    "exclude_objects",
)
_EXPECTED = {
    "string_type": "one value. Put it in quotes if it starts with a bracket",
    "string_too_short": "a name",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "list_type": "a list, each item on a line that starts with a dash",
    "too_short": "at least one item",
    "dict_type": "lines of the form `name: options`",
    "model_type": "lines of the form `key: value`",
}


@dataclass(frozen=True)
class ConfigFile:
    name: str
    databases: list[DatabaseOptions]
    lines: dict[Place, int]


def read_config(path: Path) -> ConfigFile:
    """Refuses with every mistake that it finds."""
    content = read_at_most(path, _MOST_MEGABYTES)
    mistakes = Mistakes(str(path))
    values = _Values(mistakes).of(_parsed(content, mistakes), ())
    mistakes.refuse_any()
    try:
        databases = Document.model_validate(values or {}).databases
    except ValidationError as error:
        databases = []
        for problem in error.errors():
            place = tuple(part for part in problem["loc"] if part != "[key]")
            mistakes.add(_as_written(place, mistakes), _told(place, problem))
    mistakes.refuse_any()
    return ConfigFile(str(path), databases, mistakes.lines)


def _parsed(content: bytes, mistakes: Mistakes) -> yaml.Node | None:
    """Only YAML's own words are told, never the line itself, in case it holds a password."""
    try:
        node: yaml.Node | None = yaml.compose(content, yaml.BaseLoader)
        return node
    except yaml.MarkedYAMLError as error:
        if pasted := re.search(rb"(?m)(^ *|:)\xc2\xa0", content):
            line = content[: pasted.end()].count(b"\n") + 1
            mistakes.add_on_line(line, "It has a no-break space, as web pages do. Type a plain space there.")
            return None
        is_unclosed = "stream end" in f"{error.problem}" or "end of stream" in f"{error.problem}"
        starts_earlier = is_unclosed or "simple key" in f"{error.context}"
        mark = (starts_earlier and error.context_mark) or error.problem_mark
        advice = (
            "Indent with spaces, not tabs."
            if "\\t" in f"{error.problem}"
            else "Check the indentation, and put a value that starts with * [ or %, or holds `: `, in quotes."
        )
        mistakes.add_on_line(mark.line + 1 if mark else 1, f"This is not YAML: {error.problem}. {advice}")
    except yaml.reader.ReaderError as error:
        problem = "holds a control character" if error.encoding == "unicode" else "is not UTF-8 text"
        line = content[: error.position].count(b"\n") + 1
        mistakes.add_on_line(line, f"The file {problem}. Save it again as plain text, in UTF-8.")
    except RecursionError:
        mistakes.add_on_line(1, "The file is nested too deeply.")
    return None


class _Values:
    """Turns YAML's nodes into lists, mappings and text. Nothing is taken for a number or a flag yet."""

    def __init__(self, mistakes: Mistakes) -> None:
        self._mistakes = mistakes
        self._counter = count()

    def of(
        self, node: yaml.Node | None, place: Place, *, has_names: bool = False, is_name: bool = False
    ) -> Any:
        if node is None:
            return None
        if next(self._counter) > _MOST_VALUES or len(place) > _DEEPEST:
            raise Refused(f"{self._mistakes.file} is nested too deeply, or its aliases repeat too much.")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place, has_names)
        if isinstance(node, yaml.SequenceNode):
            self._mistakes.lines |= {
                (*place, at): item.start_mark.line + 1 for at, item in enumerate(node.value)
            }
            return [self.of(item, (*place, at), is_name=is_name) for at, item in enumerate(node.value)]
        nothing = ("", "~") if is_name else ("", "~", "null")
        is_plain = isinstance(node, yaml.ScalarNode) and not node.style
        return None if is_plain and node.value.lower() in nothing else node.value.strip()

    def _mapping(self, node: yaml.MappingNode, place: Place, has_names: bool) -> dict[str, Any]:
        values: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key_node, value in node.value:
            line = key_node.start_mark.line + 1
            if not isinstance(key_node, yaml.ScalarNode):
                self._mistakes.add_on_line(line, "Put a name that starts with a bracket in quotes.")
            elif key_node.value == "<<":
                for each in self._merged(value, place, has_names):
                    merged = each | merged
            elif (key := _key(key_node.value, has_names)) in values:
                first = self._mistakes.lines[*place, key]
                self._mistakes.add_on_line(line, f"{key} is given twice, here and on line {first}.")
            else:
                self._mistakes.lines[*place, key] = line
                values[key] = self.of(
                    value,
                    (*place, key),
                    has_names=not has_names and key in _NAMES_AS_KEYS,
                    is_name=not has_names and key in _NAMES_AS_VALUES,
                )
        if has_names:
            return {key: value or {} for key, value in (merged | values).items()}
        return {
            key: value for key, value in (merged | values).items() if value is not None or key not in _KEYS
        }

    def _merged(self, node: yaml.Node, place: Place, has_names: bool) -> Iterator[dict[str, Any]]:
        for each in node.value if isinstance(node, yaml.SequenceNode) else [node]:
            if isinstance(values := self.of(each, (*place, "<<"), has_names=has_names), dict):
                yield values
            else:
                self._mistakes.add_on_line(node.start_mark.line + 1, "Only a mapping can follow <<.")


_KEYS = {*DatabaseOptions.model_fields, *TableOptions.model_fields, *ColumnOptions.model_fields}


def _key(written: str, is_name: bool) -> str:
    return written.strip() if is_name else re.sub(r"[-\s]", "_", written.strip().lower())


def _as_written(place: Place, mistakes: Mistakes) -> Place:
    """The models see every table as a list of targets, which the file needn't write."""
    return place if len(place) < 5 or place[:5] in mistakes.lines else (*place[:4], *place[5:])


def _told(place: Place, problem: ErrorDetails) -> str:
    key = next((part for part in reversed(place) if isinstance(part, str)), "The file")
    match problem["type"]:
        case "extra_forbidden" if re.search("url|password|pwd|user|host", key):
            return "Addresses and passwords don't go in this file. They are settings, such as ROWFERRY_SOURCE_URL."
        case "extra_forbidden":
            valid = _keys_at(place)
            # A key that isn't a word may be part of a pasted connection string.
            name = key if re.fullmatch(r"[\w.]{1,60}", key) else "of that name"
            return f"There is no key {name} here." + (
                nearest(key, valid) or f" There are: {', '.join(valid)}."
            )
        case "missing":
            return f"`{key}` is missing."
        case "literal_error":
            expected = problem["ctx"]["expected"].replace("'", "")
            return f"{key} must be {expected}." + nearest(
                str(problem["input"]), re.split(", | or ", expected)
            )
        case "value_error":
            return str(problem["ctx"]["error"])
        case kind:
            return f"{key} must be {_EXPECTED[kind]}." if kind in _EXPECTED else f"{key}: {problem['msg']}."


def _keys_at(place: Place) -> list[str]:
    if len(place) == 1:
        return list(Document.model_fields)
    if len(place) == 3:
        return list(DatabaseOptions.model_fields)
    is_a_table_s = len(place) == 6 and place[2] == "tables"
    return list((TableOptions if is_a_table_s else ColumnOptions).model_fields)
