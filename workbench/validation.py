"""Checking settings with pydantic, in messages that name the key, its value and what is wanted."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from workbench.messages import UserError, some

Count = Annotated[int, Field(gt=0, strict=True)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Share = Annotated[Number, Field(ge=0, le=1)]


class Settings(BaseModel):
    """A group of settings. A validator's ValueError says what the value must be."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def checked(cls, values: Mapping[str, Any], group: str = "") -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise refusal(error, group, list(cls.model_fields)) from error


def refusal(error: ValidationError, group: str, known: list[str]) -> UserError:
    """The first fault that pydantic found."""
    fault = error.errors()[0]
    key = ".".join(filter(None, [group, *map(str, fault["loc"][:1])]))
    if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return UserError(f"There is no setting {key}, only {some(known, 30)}.")
    if fault["type"].startswith("missing"):
        return UserError(f"The setting {key} is missing.")
    wanted = fault["msg"].removeprefix("Input should be ").removeprefix("Value error, ")
    wanted = wanted.replace("a valid integer", "a whole number").replace("a valid ", "a ")
    return UserError(f"{key} is {fault['input']!r}. It must be {wanted}.")
