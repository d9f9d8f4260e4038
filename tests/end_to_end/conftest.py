"""A life on a cluster takes a minute or more, so each file here lives one, and all of its tests examine that.

The fixtures that are a test's own elsewhere therefore last for the whole file.
"""

import io
import shutil
from contextlib import redirect_stderr, redirect_stdout

import pytest

from support.commands import python_commands, write_submission
from support.hub import stand_in_hub


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("life")


@pytest.fixture(scope="module", autouse=True)
def home(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILTYARD_HOME", str(folder / "home"))
        patch.setenv("TILTYARD_CACHE", str(folder / "cache"))
        yield folder / "home"


@pytest.fixture(scope="module")
def store(home):
    from tiltyard.store.store import Store

    return Store(home)


@pytest.fixture(scope="module")
def hub(folder):
    with pytest.MonkeyPatch.context() as patch, stand_in_hub(patch, folder / "hub") as hub:
        yield hub


@pytest.fixture(scope="module")
def python(folder):
    with python_commands(folder) as start:
        yield start


@pytest.fixture(scope="module")
def run(python, folder):
    """Starts `tiltyard run`, with its results in `folder / "out"`."""
    return lambda *arguments, env=None: python(
        "-m", "tiltyard", "run", *arguments, "--out", folder / "out", env=env
    )


@pytest.fixture(scope="module")
def cli():
    """Runs a command in this process, and returns its exit status, standard output and standard error."""
    from tiltyard.cli.app import main

    def cli(*arguments):
        stdout, stderr = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
        with redirect_stdout(stdout), redirect_stderr(stderr), pytest.raises(SystemExit) as ending:
            main(list(map(str, arguments)))
        return ending.value.code, stdout.buffer.getvalue().decode(), stderr.buffer.getvalue().decode()

    return cli


@pytest.fixture(scope="module")
def submission(folder, tiny_model, tiny_reward):
    """Writes a submission file, and returns its path."""

    def write(name="s", model=tiny_model, **fields):
        fields = {"engine": "transformers", "quantization": "none"} | fields
        return write_submission(folder / f"{name}.json", model, tiny_reward, **fields)

    return write


@pytest.fixture(scope="session")
def unquantized_artifacts(tmp_path_factory, tiny_model, tiny_reward):
    from support.history import finished
    from tiltyard.store.store import Store

    home = tmp_path_factory.mktemp("earlier-home")
    finished(Store(home), home, tiny_model, tiny_reward)
    return home / "artifacts"


@pytest.fixture(scope="module")
def stored_weights(home, unquantized_artifacts):
    """The tiny models are artifacts already, which spares a life the Ray Job that would store them."""
    shutil.copytree(unquantized_artifacts, home / "artifacts", dirs_exist_ok=True)
