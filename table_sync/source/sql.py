"""A piece of T-SQL with its parameters."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Sql:
    text: str
    parameters: tuple[object, ...] = ()


def joined(separator: str, parts: Sequence[Sql]) -> Sql:
    text = separator.join(part.text for part in parts)
    parameters = tuple(parameter for part in parts for parameter in part.parameters)
    return Sql(f"({text})" if separator == " OR " else text, parameters)
