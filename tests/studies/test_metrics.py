import json

import pytest

from mmtkit import analysis, models, studies
from mmtkit.core import InputError
from tests.support import ROOT, TINY, read

OWN = (ROOT / "examples" / "own_metric.py").read_text()


@pytest.fixture
def plan(scenes, tmp_path):
    def planned(metrics, valid_metric="bleu", **options):
        settings = TINY | {"max_steps": 2, "beam": 1, "valid_metric": valid_metric}
        corpora = {"train": "train", "valid": "val", "tests": {"test": "val"}}
        grid = studies.Grid(
            src="ja",
            tgt="en",
            base=scenes.folder,
            metrics=metrics,
            resamples=100,
            systems={"text": {"settings": settings}},
            **corpora,
            **options,
        )
        return grid.plan(tmp_path / "out", "cpu")

    return planned


def test_a_users_metric_gets_a_column_and_chooses_the_weights(plan, scenes, user_code, tmp_path):
    user_code("my_metric.py", OWN)
    metrics = ["my_metric:LengthGap", "ribes", "cider"]
    plan(metrics, metrics[0]).run()
    out = tmp_path / "out"
    assert models.read_summary(out / "train/text/1")["valid_metric"]["name"] == "Length gap"
    assert "Lower Length gap is better" in (out / "report/scores.txt").read_text()
    found = json.loads((out / "report/results.json").read_text())["comparisons"]
    outputs = read(out / "translate/text/1/test/output.en")
    for name in metrics:
        score = analysis.Scoring("en").metric(name).corpus(outputs, scenes.val["en"])
        assert found[f"test {score.name}"]["systems"][0]["score"] == pytest.approx(score.score)

    user_code("my_metric.py", OWN.replace("abs(", "2 * abs("))
    states = {name: status.state for name, status in plan(metrics, metrics[0]).status().items()}
    assert states["train/text/1"] == "stale"
    assert states["score/text/1/test/my_metric-LengthGap"] != "done"


@pytest.mark.parametrize(
    ("metrics", "options", "message"),
    [
        (["ribs"], {}, "Did you mean 'ribes'"),
        (["absent_module:Metric"], {}, "metrics: Cannot import"),
        (["ribes", analysis.Ribes], {}, "both called RIBES"),
        (["meteor"], {"meteor_jar": "absent.jar"}, "metrics: There is no .*scenes.*absent.jar"),
        (
            ["bleu"],
            {"valid_metric": "meteor", "meteor_jar": "absent.jar"},
            "valid_metric: There is no",
        ),
    ],
)
def test_a_wrong_metric_is_refused_when_the_grid_is_planned(plan, metrics, options, message):
    with pytest.raises(InputError, match=message):
        plan(metrics, **options)
