from tests.support import refusal, run_json


def test_only_the_multimodal_model_translates_unseen_scenes(tmp_path):
    result = run_json("demo", "-o", tmp_path)
    assert result["data"] == "generated"
    assert result["systems"]["multimodal"]["exact"] >= 0.9
    assert result["systems"]["text-only"]["exact"] <= 0.2
    assert "Does the picture help?" in (tmp_path / "report" / "report.html").read_text()
    assert "not empty" in refusal("demo", "-o", tmp_path)
