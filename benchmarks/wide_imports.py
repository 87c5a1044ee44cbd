"""What `wide.py` imports before it times a Python call: every public name, and its libraries."""

from importlib import import_module

for _name in ("analysis", "augment", "datasets", "features", "models", "studies", "tokenize"):
    _package = import_module(f"mmtkit.{_name}")
    for _public in _package.__all__:
        getattr(_package, _public)
for _name in ("sacremoses", "scipy.stats", "mmtkit.analysis.reporting.plots", "torch._dynamo"):
    import_module(_name)
