from .app import make_app
from .examples import read_examples

__all__ = ["make_app", "read_examples"]
