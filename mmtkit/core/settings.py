"""Settings: read from TOML, frozen, and with no unknown key."""

import tomllib
from collections.abc import Iterator, Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from mmtkit.core.errors import InputError, unknown_name
from mmtkit.core.lines import read_lines
from mmtkit.core.outputs import StrPath


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], section: str = "") -> Self:
        """Check a user's values, and say what is wrong in the user's terms."""
        prefix = f"{section}." if section else ""
        if not isinstance(values, Mapping):
            raise InputError(f"{section} must be a table, such as [{section}].")
        for key in values:
            if key not in cls.model_fields:
                raise unknown_name("setting", prefix + key, [prefix + n for n in cls.model_fields])
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            if isinstance(cause := problem.get("ctx", {}).get("error"), InputError):
                raise cause from None
            reason = problem["msg"].removeprefix("Value error, ")
            if not problem["loc"]:
                raise InputError(f"In the {prefix.replace('.', ' ')}settings, {reason}.") from None
            key = str(problem["loc"][0])
            given = f" = {values[key]!r}" if key in values else ""
            raise InputError(f"Setting {prefix}{key}{given}: {reason}.") from None


def read_toml(path: StrPath) -> dict[str, Any]:
    try:
        return tomllib.loads("\n".join(read_lines(path)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested tables as `section.key` and value."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
