import os
import subprocess
import sys
import zipfile

from tests.support import ROOT


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    wanted = {
        os.path.relpath(path, ROOT)
        for path in (ROOT / "mmtkit").rglob("[!.]*")
        if path.is_file() and path.suffix != ".pyc"
    }
    assert {"mmtkit/models/presets/default.toml", "mmtkit/studies/demo.toml"} < wanted
    assert wanted <= set(zipfile.ZipFile(wheel).namelist())
