"""The wheel, in a new environment that has neither the checkout nor the development tools."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from importlib.metadata import distribution
from importlib.util import cache_from_source
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from support.commands import ARENA_LIFE, ONE_THREAD, QUICK, ROOT, stages
from support.models import build_reward_model

pytestmark = [pytest.mark.ray, pytest.mark.install]


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def required_by(wheel):
    """The installed distributions that the wheel needs, directly or through others."""
    with zipfile.ZipFile(wheel) as archive:
        (metadata,) = (name for name in archive.namelist() if name.endswith(".dist-info/METADATA"))
        lines = archive.read(metadata).decode().splitlines()
    needed, visited = {}, set()

    def visit(requirements, extra):
        for requirement in map(Requirement, requirements):
            if requirement.marker is None or requirement.marker.evaluate({"extra": extra}):
                installed = distribution(requirement.name)
                needed[installed.name] = installed
                for own_extra in {"", *requirement.extras}:
                    if (installed.name, own_extra) not in visited:
                        visited.add((installed.name, own_extra))
                        visit(installed.requires or (), own_extra)

    visit([line.partition(": ")[2] for line in lines if line.startswith("Requires-Dist: ")], "")
    return needed.values()


def link_into(site_packages, installed):
    """Hard links take seconds, where installing and compiling the same files again takes minutes."""
    files = [str(file) for file in installed.files if ".." not in file.parts]
    bytecode = [cache_from_source(file) for file in files if file.endswith(".py")]
    for file in {*files, *bytecode}:
        source, target = Path(installed.locate_file(file)), site_packages / file
        if source.exists() and not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                target.hardlink_to(source)
            except OSError:  # Such as another file system.
                shutil.copy2(source, target)


@pytest.fixture(scope="module")
def wheel(folder):
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    (wheel,) = folder.glob("tiltyard-*.whl")
    return wheel


@pytest.fixture(scope="module")
def installed(wheel, folder, tiny_reward):
    """Runs a program of the new environment, and returns its output."""
    venv, env = folder / "venv", {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    for dependency in required_by(wheel):
        link_into(Path(sysconfig.get_path("purelib", "venv", {"base": venv})), dependency)
    # With no index, pip fails unless every requirement is already met.
    call(
        sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "--no-index", wheel, env=env
    )

    safety = build_reward_model(folder / "safety", labels=2, model_type="bert", pad_token_id=1)
    few = {"ARENA_PROMPTS": 2, "PROVOKING_PROMPTS": 1, "QUALITY_CONVERSATIONS": 1, "GPUS": 0}
    scorers = {"JUDGE_MODEL": tiny_reward, "REWARD_REPO": tiny_reward, "SAFETY_MODEL": safety}
    env |= QUICK | ONE_THREAD | {f"TILTYARD_{name}": str(value) for name, value in (few | scorers).items()}
    return lambda program, *arguments: call(venv / "bin" / program, *arguments, env=env, cwd=folder)


@pytest.fixture(scope="module")
def out(installed, folder, submission):
    """The results of a run of two submissions."""
    path = submission(engine="auto", quantization="int8")
    installed("tiltyard", "run", path, path, "--out", "out")
    return folder / "out"


def test_the_wheel_holds_every_file(wheel):
    source = ROOT / "platform"
    files = [path for path in source.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    assert {str(path.relative_to(source)) for path in files} <= set(zipfile.ZipFile(wheel).namelist())


def test_the_new_environment_has_the_wheel_and_no_development_tool(installed, folder):
    script = "import importlib.util, tiltyard; print(tiltyard.__file__, importlib.util.find_spec('pytest'))"
    package, development_tool = installed("python", "-c", script).split()
    assert Path(package).is_relative_to(folder / "venv") and development_tool == "None"


def test_the_doctor_finds_the_installation_ready(installed):
    assert installed("tiltyard", "doctor")  # Any other finding would end it with status 1.


def test_two_submissions_go_through_their_lives_and_battle(out):
    first, second = json.loads((out / "records.json").read_text())
    for record in (first, second):
        assert (stages(record), record["quantization"], record["num_battles"]) == (ARENA_LIFE, "int8", 2)


def test_the_run_ends_in_a_verdict_and_a_report(out):
    (verdict,) = json.loads((out / "verdicts.json").read_text())
    assert verdict["verdict"] != "ship"
    assert "tiny_v2" in (out / "report.html").read_text()
