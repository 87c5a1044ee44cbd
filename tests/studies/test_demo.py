from tests.support import refusal, run_json


def test_only_the_multimodal_model_translates_unseen_scenes(tmp_path):
    result = run_json("demo", "-o", tmp_path)
    assert result["data"] == "generated"
    assert result["systems"]["multimodal"]["exact"] >= 0.9
    assert result["systems"]["text-only"]["exact"] <= 0.2
    page = (tmp_path / "report" / "report.html").read_text()
    assert "Does the picture help?" in page
    assert "to see the attention of multimodal" in page
    assert "Picture helps most" in page
    assert "not empty" in refusal("demo", "-o", tmp_path)
