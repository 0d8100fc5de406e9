"""The product installed outside the checkout."""

import os
import subprocess
import sys

import pytest

from ruhroh_assets_tests.support import ROOT

pytestmark = pytest.mark.slow


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_demo_runs_from_a_wheel_and_from_a_git_url(tmp_path):
    call(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
    call(sys.executable, "-m", "venv", tmp_path / "venv")
    scripts = tmp_path / "venv/bin"
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    for name, package in (("wheel", *tmp_path.glob("*.whl")), ("git", f"git+{ROOT.as_uri()}")):
        call(scripts / "pip", "install", "-c", ROOT / "constraints.txt", package)
        call(scripts / "ruhroh-assets", "demo", name, "--no-ui", cwd=tmp_path, env=environment)
        assert (tmp_path / name / "evidence/july/public").is_dir()
        call(scripts / "pip", "uninstall", "--yes", "ruhroh-assets")
