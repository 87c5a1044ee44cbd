"""How a training reaches the metrics of `analysis`, which `models` may not import.

It is named here and loaded on use, as `stores` does it for `features`.
"""

from collections.abc import Sequence
from pkgutil import resolve_name

from mmtkit.core.measurement import MeasuringMetric

# A training has no flags for these options, so its metric's name may carry one: `meteor:JAR`.
NAME_ARGUMENTS = {"meteor": "meteor_jar", "comet": "comet_model"}


def named_metric(
    name: str,
    lang: str,
    tokenized: bool,
    lowercase: bool,
    sources: Sequence[str] | None,
    device: str,
) -> MeasuringMetric:
    """One of ours, or the user's own as `package.module:Class`."""
    options = {"device": device}
    head, _, argument = name.partition(":")
    if argument and head in NAME_ARGUMENTS:
        name, options[NAME_ARGUMENTS[head]] = head, argument
    scoring = resolve_name("mmtkit.analysis:Scoring")(lang, tokenized, lowercase, **options)
    return scoring.metric(name, sources)
