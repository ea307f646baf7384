import json
import os
import subprocess
import sys

from tests.support import ROOT, missing, picture_bytes


def test_the_installed_wheel_segments_without_the_checkout_or_torch(tmp_path, picture):
    if os.environ.get("CI") != "true":
        missing("CI=true, since it installs every dependency afresh")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    programs = tmp_path / "venv/bin"
    (wheel,) = tmp_path.glob("*.whl")
    subprocess.run([programs / "pip", "install", "--quiet", "--no-compile", wheel], check=True)
    assert not list(tmp_path.glob("venv/lib/*/site-packages/torch"))
    (tmp_path / "scan.png").write_bytes(picture_bytes(picture))
    for command in (["classify"], ["segment", "--out", "out"]):
        line = subprocess.check_output(
            [programs / "neuroserve", *command, "scan.png", "--json"], cwd=tmp_path
        )
        assert json.loads(line)["label"] == "glioma"
