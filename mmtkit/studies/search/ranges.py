"""The values that a search may give each setting."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import StrictFloat, StrictInt, model_validator

from mmtkit.core.errors import InputError
from mmtkit.core.settings import Settings

_DIGITS = 3  # more would only make the best config harder to read


class Span(Settings):
    """All the numbers from `low` to `high`."""

    low: StrictInt | StrictFloat
    high: StrictInt | StrictFloat
    log: bool = False  # draw evenly on a logarithmic scale, as suits a learning rate

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be below high")
        if self.log and self.low <= 0:
            raise ValueError("with log, low must be above 0")
        return self


@dataclass(frozen=True)
class Range:
    """One setting's span, or its list of choices. Optuna sees a choice by its place in the list."""

    values: Span | list[Any]
    whole: bool = False  # whether the setting takes only whole numbers

    @property
    def extremes(self) -> list[Any]:
        """If the setting accepts these, it accepts all."""
        return [self.values.low, self.values.high] if isinstance(self.values, Span) else self.values

    def distribution(self, optuna: Any) -> Any:
        kinds, values = optuna.distributions, self.values
        if not isinstance(values, Span):
            return kinds.CategoricalDistribution(range(len(values)))
        kind = kinds.IntDistribution if self.whole else kinds.FloatDistribution
        return kind(values.low, values.high, log=values.log)

    def setting(self, parameter: Any) -> Any:
        """The value of what Optuna drew."""
        if not isinstance(self.values, Span):
            return self.values[parameter]
        if self.whole:
            return parameter
        return min(max(float(f"{parameter:.{_DIGITS}g}"), self.values.low), self.values.high)

    def parameter(self, setting: Any) -> Any:
        return setting if isinstance(self.values, Span) else self.values.index(setting)


def read_ranges(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Range]]:
    """By flat key. TOML nests `model.dropout`, so only a table of numbers is a span."""
    for key, given in table.items():
        name = prefix + key
        if isinstance(given, Mapping) and given.keys() & Span.model_fields.keys():
            yield name, Range(Span.parse(given, f"ranges.{name}"))
        elif isinstance(given, Mapping) and given:
            yield from read_ranges(given, f"{name}.")
        elif isinstance(given, list | tuple) and len(given) > 1:
            yield name, Range([list(c) if isinstance(c, tuple) else c for c in given])
        else:
            raise InputError(
                f"ranges.{name} must be a span, such as {{ low = 0.1, high = 0.3 }}, or a list of "
                "two or more choices. A value that stays the same goes in settings."
            )
