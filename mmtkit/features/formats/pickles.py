"""Reading a pickle of numpy arrays without running any code that it names."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmtkit.core.errors import InputError

# Even numpy's own classes are kept out: with a crafted dtype they would read bytes as pointers.
# These stand-ins only note their arguments.


class _Noted:
    def __init__(self, *arguments: Any) -> None:
        self.arguments, self.state = arguments, ()

    def __setstate__(self, state: Any) -> None:
        self.state = state


_STAND_INS = {
    *(("numpy", name) for name in ("ndarray", "dtype")),
    *(
        (f"numpy.{core}.{module}", name)
        for core in ("core", "_core")
        for module, name in [
            ("multiarray", "_reconstruct"),
            ("multiarray", "scalar"),
            ("numeric", "_frombuffer"),
        ]
    ),
    ("_codecs", "encode"),  # how protocol 2 writes bytes
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _STAND_INS:
            raise InputError(f"holds a {module}.{name}, so it was not loaded: that could run code")
        return _Noted


def read_arrays(path: Path, keys: list[str]) -> list[NDArray]:
    """These arrays of a pickled dict."""
    try:
        with path.open("rb") as file:
            content = _Unpickler(file, encoding="latin1").load()
        return [_array(content[key]) for key in keys]
    except InputError as error:
        raise InputError(f"{path} {error}.") from None
    except OSError:
        raise
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise InputError(
            f"{path} is not a whole pickle of the arrays {', '.join(keys)}."
        ) from error


def _array(noted: Any) -> NDArray:
    if isinstance(noted, list):
        return np.array(noted, dtype=np.float64)
    if noted.state:
        _, shape, kind, fortran, data = noted.state
    else:  # protocol 5
        data, kind, shape, order = noted.arguments[:4]
        fortran = order == "F"
    dtype = np.dtype(str(kind.arguments[0])).newbyteorder(kind.state[1])
    if dtype.kind not in "fiu":
        raise InputError(f"holds an array of {dtype}, and not of numbers")
    data = data.arguments[0] if isinstance(data, _Noted) else data
    values = np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, dtype)
    return values.reshape(shape, order="F" if fortran else "C")
