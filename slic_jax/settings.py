"""The base of every settings dataclass: frozen, and checked against its annotations."""

import dataclasses
import functools
import typing
from typing import Annotated, Any

import pydantic

from slic_jax.errors import InputError

Count = Annotated[int, pydantic.Field(gt=0)]
Natural = Annotated[int, pydantic.Field(ge=0)]
Positive = Annotated[float, pydantic.Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, pydantic.Field(ge=0, allow_inf_nan=False)]
Finite = Annotated[float, pydantic.Field(allow_inf_nan=False)]
Rate = Annotated[float, pydantic.Field(ge=0, lt=1)]
Seed = Annotated[int, pydantic.Field(ge=0, lt=2**31)]
Text = Annotated[str, pydantic.Field(min_length=1)]

#: Field metadata: the setting changes how a result is computed, but not the result.
INCIDENTAL = {"incidental": True}
#: Field metadata: raising the setting continues the same work for longer.
DURATION = {"duration": True}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """Refuses, on construction, any value that its field's annotation does not allow."""

    def __post_init__(self) -> None:
        kind: type = type(self)
        for name, validator in _validators(kind).items():
            value = getattr(self, name)
            try:
                # Storing the validated value makes `1` and `1.0` the same setting.
                object.__setattr__(self, name, validator.validate_python(value, strict=True))
            except pydantic.ValidationError as error:
                cause = error.errors()[0]["msg"].replace("Input should", "it should")
                raise InputError(f"{kind.__name__}.{name} is {value!r}: {cause}.") from None


@functools.cache
def _validators(settings: type) -> dict[str, pydantic.TypeAdapter[Any]]:
    annotations = typing.get_type_hints(settings, include_extras=True)
    return {
        field.name: pydantic.TypeAdapter(annotations[field.name])
        for field in dataclasses.fields(settings)
    }
