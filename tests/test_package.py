import ast
import os
import subprocess
import sys
import zipfile
from importlib import import_module

import pytest

from tests.support import ROOT


@pytest.mark.parametrize(
    "stub", sorted(ROOT.glob("mmtkit/**/__init__.pyi")), ids=lambda p: p.parent.name
)
def test_every_name_in_a_stub_can_be_imported(stub):
    package = import_module(".".join(stub.parent.relative_to(ROOT).parts))
    declared = ast.literal_eval(stub.read_text().partition("__all__ = ")[2])
    assert sorted(declared) == package.__all__
    for name in declared:
        getattr(package, name)


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    wanted = {
        os.path.relpath(path, ROOT)
        for path in (ROOT / "mmtkit").rglob("[!.]*")
        if path.is_file() and path.parent.name != "__pycache__"
    }
    assert {"mmtkit/models/presets/default.toml", "mmtkit/studies/demo.toml"} < wanted
    assert wanted <= set(zipfile.ZipFile(wheel).namelist())
