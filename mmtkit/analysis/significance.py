"""Is one system better than another? Paired tests over sentences, and over runs."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from mmtkit.core.arguments import as_count, check_type
from mmtkit.core.errors import InputError, unknown_name
from mmtkit.core.measurement import Measurement
from mmtkit.core.progress import track
from mmtkit.core.sequences import as_list
from mmtkit.core.tabular import Record, Tabular

Test = Literal["randomization", "bootstrap"]
Interval = tuple[float, float]

DEFAULT_RESAMPLES = 10_000
MIN_RESAMPLES, MAX_RESAMPLES = 100, 1_000_000
SIGNIFICANCE_LEVEL = 0.05

MAX_UNITS = 10_000  # that are resampled; a larger test set is dealt into so many groups

_ROUNDING = 1e-9  # differences this close are ties
_BLOCK_CELLS = 2**17  # resamples are drawn in blocks that fit the processor's cache


@dataclass(frozen=True)
class SystemResult:
    name: str
    score: float  # the mean over runs
    runs: list[float]
    spread: float | None  # the standard deviation over runs, if there are several
    interval: Interval  # 95%
    delta: float = 0.0  # less the baseline's score
    delta_interval: Interval | None = None
    p_value: float | None = None  # after Holm's correction for the number of systems
    p_uncorrected: float | None = None
    test: str | None = None

    @property
    def significant(self) -> bool:
        return self.p_value is not None and self.p_value < SIGNIFICANCE_LEVEL


@dataclass(frozen=True)
class Comparison(Tabular):
    metric: str
    signature: str
    higher_is_better: bool
    sentences: int
    resamples: int
    seed: int
    systems: list[SystemResult]  # the baseline first

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def records(self) -> list[Record]:
        """A row for each system."""
        return [
            {
                "system": system.name,
                "metric": self.metric,
                "score": system.score,
                "runs": len(system.runs),
                "spread": system.spread,
                "low": system.interval[0],
                "high": system.interval[1],
                "delta": system.delta,
                "p_value": system.p_value,
                "test": system.test,
                "signature": self.signature,
            }
            for system in self.systems
        ]

    def _note(self) -> str:
        better = "Higher" if self.higher_is_better else "Lower"
        return f"{better} is better. Each system is tested against the first."


def compare(
    systems: Mapping[str, Measurement | Sequence[Measurement]],
    *,
    test: Test = "randomization",
    resamples: int = DEFAULT_RESAMPLES,
    seed: int = 1,
) -> Comparison:
    """Compare each system with the first. A system is one measured run, or several.

    Two single runs get `test`. Where either has more, a t-test counts the variation between runs
    as well as that between sentences.
    """
    check_type("systems", systems, Mapping, "a dictionary of measurements by name")
    runs = {name: _as_runs(f"systems[{name!r}]", given) for name, given in systems.items()}
    resamples, seed = as_count("resamples", resamples), as_count("seed", seed)
    _check(runs, test, resamples)
    resampled = {name: _System(own, seed) for name, own in runs.items()}
    baseline, *others = resampled.values()
    _bootstrap([baseline, *others], resamples, seed)
    tests = [_test(baseline, system, test, resamples, seed) for system in track(others, "Testing")]
    corrected = holm([found["p_uncorrected"] for found in tests])
    verdicts: list[dict[str, Any]] = [
        {},
        *(found | {"p_value": p} for found, p in zip(tests, corrected, strict=True)),
    ]
    results = [
        SystemResult(name, s.mean, s.scores.tolist(), s.spread, s.interval(), **verdict)
        for (name, s), verdict in zip(resampled.items(), verdicts, strict=True)
    ]
    score, size = baseline.runs[0].score, len(baseline.runs[0].sentences)
    return Comparison(
        score.name, score.signature, score.higher_is_better, size, resamples, seed, results
    )


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction: the chance of any false alarm among the tests stays below the level."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    corrected[order] = np.maximum.accumulate(scaled).clip(max=1)
    return corrected.tolist()


def _as_runs(name: str, given: Any) -> list[Measurement]:
    listed = isinstance(given, Iterable) and not isinstance(given, str)
    runs = as_list(name, given) if listed else [given]
    for run in runs:
        check_type(name, run, Measurement, "what a metric's measure gives, or a list of such")
    return runs


def _check(runs: Mapping[str, list[Measurement]], test: str, resamples: int) -> None:
    if test not in get_args(Test):
        raise unknown_name("test", str(test), get_args(Test))
    if not MIN_RESAMPLES <= resamples <= MAX_RESAMPLES:
        raise InputError(f"Resamples must be from {MIN_RESAMPLES} to {MAX_RESAMPLES:,}.")
    if not runs or not all(runs.values()):
        raise InputError("A comparison needs a baseline, and each system needs a run.")
    kinds = {
        f"{m.score.name} ({m.score.signature}) on {len(m.sentences)} sentences": name
        for name, own in runs.items()
        for m in own
    }
    if len(kinds) > 1:
        listed = "; ".join(f"{name} has {kind}" for kind, name in kinds.items())
        raise InputError(f"These scores cannot be compared: {listed}.")


class _System:
    """The runs of one system, and their scores on bootstrap samples."""

    samples: NDArray  # (runs, resamples), from `_bootstrap`

    def __init__(self, runs: list[Measurement], seed: int) -> None:
        self.runs = runs
        self.bounds = runs[0].score.bounds
        # A perfect BLEU is a rounding error above 100, and so would lie outside its interval.
        self.scores = np.clip([run.score.score for run in runs], *self.bounds)
        self.mean = float(self.scores.mean())
        self.spread = float(self.scores.std(ddof=1)) if len(runs) > 1 else None
        self.units = np.stack([_units(run.statistics, seed) for run in runs])  # (runs, units, k)

    @property
    def sample_means(self) -> NDArray:
        return self.samples.mean(0)

    def interval(self) -> Interval:
        if self.spread is None:
            interval = _percentiles(self.sample_means)
        else:
            interval, _ = _t_estimate(self.mean, self.sample_means, [(self, len(self.runs))])
        return _within(interval, *self.bounds)

    def run_variance(self) -> float:
        """The variance between runs, less the part that resampling sentences already counts."""
        count = len(self.runs)
        by_sentences = (self.samples - self.sample_means).var(1).sum() / (count - 1)
        return max(0.0, float(self.scores.var(ddof=1) - by_sentences))


def _bootstrap(systems: Sequence[_System], resamples: int, seed: int) -> None:
    """Score all the systems on the same samples."""
    rng, size = np.random.default_rng([seed, 0]), systems[0].units.shape[1]
    blocks: dict[_System, list] = {system: [] for system in systems}
    sizes = list(_block_sizes(resamples, size))
    for count in track(sizes, "Resampling", len(sizes)):
        draws = rng.integers(size, size=(count, size))
        times = np.array([np.bincount(drawn, minlength=size) for drawn in draws], dtype=float)
        for system, found in blocks.items():
            found.append(list(map(_totals, system.runs, times @ system.units)))
    for system, found in blocks.items():
        system.samples = np.concatenate(found, 1)


def _test(baseline: _System, system: _System, test: Test, resamples: int, seed: int) -> dict:
    delta, deltas = system.mean - baseline.mean, system.sample_means - baseline.sample_means
    if repeated := [s for s in (baseline, system) if s.spread is not None]:
        # A single run is taken to vary as much as the other system's runs do.
        parts = [(s if s in repeated else repeated[0], len(s.runs)) for s in (baseline, system)]
        interval, p_value = _t_estimate(delta, deltas, parts)
        name = "t-test over runs and sentences"
    else:
        if test == "bootstrap":
            by_chance = np.abs(deltas) - np.abs(deltas).mean()  # as in sacrebleu
        else:
            by_chance = _swapped_differences(baseline, system, resamples, seed)
        p_value = (int((by_chance >= abs(delta) - _ROUNDING).sum()) + 1) / (resamples + 1)
        interval, name = _percentiles(deltas), test
    width = system.bounds[1] - system.bounds[0]
    interval = _within(interval, -width, width)
    return {"delta": delta, "delta_interval": interval, "p_uncorrected": p_value, "test": name}


def _units(statistics: NDArray, seed: int) -> NDArray:
    """The rows to resample: the sentences' or, in a large test set, the sums of random groups.

    A sum over groups varies as much as the sum over their sentences, so the tests and intervals
    stay valid, and their time stops growing. One seed gives all systems the same groups.
    """
    sentences = len(statistics)
    if sentences <= MAX_UNITS:
        return statistics
    shuffled = np.random.default_rng([seed, 2]).permutation(statistics)
    return np.add.reduceat(shuffled, range(0, sentences, math.ceil(sentences / MAX_UNITS)))


def _swapped_differences(first: _System, second: _System, trials: int, seed: int) -> NDArray:
    """How far apart two single runs are once each unit has changed sides with probability 1/2."""
    run, a, b = first.runs[0], first.units[0], second.units[0]
    rng, gaps = np.random.default_rng([seed, 1]), b - a
    swaps = (rng.integers(2, size=(n, len(a)), dtype=bool) for n in _block_sizes(trials, len(a)))
    moved = np.concatenate([swapped.astype(float) @ gaps for swapped in swaps])  # (trials, k)
    return np.abs(_totals(run, a.sum(0) + moved) - _totals(run, b.sum(0) - moved))


def _t_estimate(
    value: float, samples: NDArray, parts: Sequence[tuple[_System, int]]
) -> tuple[Interval, float]:
    """The interval and two-sided p of `value`, whose bootstrap `samples` lack the runs' variance.

    Each part is a system whose runs show that variance, and how many runs went into a mean.
    """
    weights: dict[_System, float] = {}
    for system, count in parts:
        weights[system] = weights.get(system, 0) + 1 / count
    variance = samples.var() + sum(s.run_variance() * weight for s, weight in weights.items())
    if variance < _ROUNDING**2:
        return (value, value), float(abs(value) < _ROUNDING)
    # Satterthwaite's degrees of freedom: only the variance between runs rests on few values.
    doubt = sum((s.scores.var(ddof=1) * w) ** 2 / (len(s.runs) - 1) for s, w in weights.items())
    fewest = min(len(system.runs) for system in weights) - 1
    freedom = max(fewest, variance**2 / doubt) if doubt else np.inf
    from scipy import stats  # slow to import, and single runs do without

    distribution = stats.t(freedom, scale=variance**0.5)
    margin = float(distribution.ppf(0.975))
    p_value = float(2 * distribution.sf(abs(value))) if abs(value) > _ROUNDING else 1.0
    return (value - margin, value + margin), p_value


def _totals(run: Measurement, sums: NDArray) -> NDArray:
    return np.array([run.total(row) for row in sums.tolist()])


def _within(interval: Interval, least: float, most: float) -> Interval:
    """Few runs give a t interval that is wider than the scale. The truth cannot lie outside it."""
    low, high = np.clip(interval, least, most).tolist()
    return low, high


def _percentiles(samples: NDArray) -> Interval:
    low, high = np.percentile(samples, [2.5, 97.5]).tolist()
    return low, high


def _block_sizes(resamples: int, sentences: int) -> Iterator[int]:
    step = max(1, _BLOCK_CELLS // sentences)
    return (min(step, resamples - start) for start in range(0, resamples, step))
