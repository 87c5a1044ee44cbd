"""The base of every group of settings."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from mmtkit.core.errors import InputError, unknown_name


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], section: str) -> Self:
        """Check a user's values, and say what is wrong in the user's terms."""
        for key in values:
            if key not in cls.model_fields:
                known = [f"{section}.{name}" for name in cls.model_fields]
                raise unknown_name("setting", f"{section}.{key}", known)
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            reason = problem["msg"].removeprefix("Value error, ")
            if not problem["loc"]:
                raise InputError(f"In the {section} settings, {reason}.") from None
            key = problem["loc"][0]
            given = f" = {values[key]!r}" if isinstance(key, str) and key in values else ""
            raise InputError(f"Setting {section}.{key}{given}: {reason}.") from None
