from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mmtkit.core import InputError
from mmtkit.core.sequences import as_strings


@pytest.mark.parametrize(
    "given",
    [("a", "b"), np.array(["a", "b"]), pd.Series(["a", "b"], [7, 3]), [Path("a"), Path("b")]],
)
def test_every_kind_of_list_gives_plain_strings(given):
    found = as_strings("names", given)
    assert found == ["a", "b"]
    assert {type(item) for item in found} == {str}


@pytest.mark.parametrize(
    "given", ["ab", Path("a"), 3, None, pd.DataFrame({"a": ["b"]}), ["a", float("nan")]]
)
def test_a_wrong_type_is_refused_by_the_argument_s_name(given):
    with pytest.raises(InputError, match=r"^names"):
        as_strings("names", given)
