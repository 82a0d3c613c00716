"""How users name a model: `opus`, `lab/small`, or with settings, `opus@effort=low`."""

import re
from typing import Any, ClassVar, Self

from pydantic import Field, model_serializer, model_validator

from assay.config import Sampling

_SETTING = re.compile(r"@(\w+)=([^@]*)")
_SAMPLING = sorted(Sampling.model_fields)


class Model(Sampling):
    """A model's name and any settings of its own. As a workflow's knob it can be given as a string."""

    name: str = Field(min_length=1)

    _key_noun: ClassVar[str] = "model setting"

    def __init__(self, name: str, **settings: Any) -> None:
        super().__init__(**{**_split(name), **settings})

    @model_validator(mode="before")
    @classmethod
    def _from_string(cls, data: Any) -> Any:
        return _split(data) if isinstance(data, str) else data

    @property
    def overrides(self) -> dict[str, Any]:
        return {key: value for key in _SAMPLING if (value := getattr(self, key)) is not None}

    def over(self, base: "Model") -> Self:
        """The model `base`, with this one's settings on top of its own."""
        return self.model_copy(update={**base.overrides, **self.overrides, "name": base.name})

    @model_serializer
    def __str__(self) -> str:
        return self.name + "".join(f"@{key}={str(value).lower()}" for key, value in self.overrides.items())


def _split(spec: str) -> dict[str, Any]:
    return {**dict(_SETTING.findall(spec)), "name": _SETTING.sub("", spec).strip()}
