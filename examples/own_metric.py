"""A metric of your own: by how many words a translation misses its reference's length.

With this folder on PYTHONPATH, its name `own_metric:LengthGap` serves in `--metric`, in a grid's
`metrics`, and as the `valid_metric` of a training.
"""

from collections.abc import Sequence
from statistics import fmean

from mmtkit import analysis
from mmtkit.core import Score


class LengthGap:
    name = "Length gap"  # heads its column

    def sentences(self, hypotheses: Sequence[str], *references: Sequence[str]) -> list[float]:
        """To the nearest reference. One is None where a sentence has fewer than the others."""
        return [
            min(abs(len(output.split()) - len(line.split())) for line in lines if line is not None)
            for output, *lines in zip(hypotheses, *references, strict=True)
        ]

    def corpus(self, hypotheses: Sequence[str], *references: Sequence[str]) -> Score:
        gap = fmean(self.sentences(hypotheses, *references))
        return Score(self.name, gap, f"nrefs:{len(references)}|tok:none", higher_is_better=False)


if __name__ == "__main__":
    reference = ["A dog runs on the grass.", "Two men sit on a bench."]
    outputs = {"short": ["A dog.", "Two men."], "full": ["A dog runs on grass.", reference[1]]}
    measured = {n: analysis.measure(LengthGap(), lines, reference) for n, lines in outputs.items()}
    print(analysis.comparison_table(analysis.compare(measured)))
