"""One kind of task: its name, its parameters and what it does."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

from queue_db import Progress
from table_sync.model import Refused

Parameters = TypeVar("Parameters", bound=BaseModel)


@dataclass(frozen=True)
class TaskType(Generic[Parameters]):
    """`run` gets the checked parameters and a function that adds a line to the task's history.

    What it returns is stored as JSON. It may run more than once for one task.
    """

    name: str
    parameters: type[Parameters]
    run: Callable[[Parameters, Progress], object]

    def check(self, parameters: object) -> Parameters:
        if not isinstance(parameters, dict):
            raise Refused('The parameters must be a JSON object, like {"name": "value"}.', "parameters")
        try:
            return self.parameters.model_validate(parameters)
        except ValidationError as error:
            problems = "; ".join(
                ": ".join([*map(str, problem["loc"]), problem["msg"].removeprefix("Value error, ")])
                for problem in error.errors()[:5]
            )
            names = ", ".join(self.parameters.model_fields) or "no parameters"
            raise Refused(
                f"Wrong parameters ({problems}). {self.name} takes {names}.", "parameters"
            ) from None
