import pytest

from mmtkit.core.languages import base_language, same_language


@pytest.mark.parametrize(
    "codes", ["ko kor kor_Hang KO ko-KR", "zh cmn zho zho_Hans cn", "de deu ger de_DE", "ja jpn jp"]
)
def test_a_language_is_the_same_under_each_of_its_codes(codes):
    shortest, *others = codes.split()
    assert {base_language(code) for code in others} == {shortest}
    assert all(same_language(shortest, code) for code in others)


def test_what_is_no_code_stays_as_it_is():
    assert [base_language(code) for code in ("generic", "source", "xx")] == [
        "generic",
        "source",
        "xx",
    ]


@pytest.mark.parametrize("pair", ["zh_Hans zho_Hant", "en_US en_GB", "zh yue", "de en"])
def test_scripts_and_regions_tell_varieties_apart(pair):
    assert not same_language(*pair.split())
