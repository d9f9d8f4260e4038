import gc
import os
import re
import shutil
import uuid
from importlib.util import find_spec

import pytest
from hypothesis import settings

from support import models
from support.backends import S3, Postgres
from support.commands import ROOT, python_commands
from support.hub import stand_in_hub
from support.service import Api, listening
from tiltyard.engines.vllm import SHARED_CPU_ENV

pytest_plugins = ["support.fixtures"]
CI_MARKERS = {"slow", "install", "nodes", "hub"}

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["PYTHONPATH"] = f"{ROOT}/tests/support/every_process:{os.environ.get('PYTHONPATH', '')}".rstrip(
    ":"
)
if not shutil.which("nvidia-smi"):  # As a replica has it, for the two workers share the cores too.
    os.environ.update(SHARED_CPU_ENV)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
gc.set_threshold(200_000)  # See support/every_process/sitecustomize.py.
for name in [name for name in os.environ if name.startswith("TILTYARD_") or name == "RAY_ADDRESS"]:
    del os.environ[name]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--require-vllm", action="store_true", help="Fail, not skip, where vLLM is missing.")
    parser.addoption(
        "--main", action="store_true", help="Leave out the tests that CI runs after `make test`."
    )
    parser.addoption("--long", action="store_true", help="Also run the tests marked long.")


def is_left_to_ci(item, config):
    """Whether the test has one of `CI_MARKERS`, and the command line names neither that nor its file."""
    markers = {marker.name for marker in item.iter_markers()} & CI_MARKERS
    is_named = markers & set(re.findall(r"\w+", config.option.markexpr)) or any(
        item.path.name in argument for argument in config.args
    )
    return bool(markers) and not is_named


def pytest_collection_modifyitems(config, items):
    if config.getoption("--main") and not config.getoption("--long"):
        config.hook.pytest_deselected(items=[item for item in items if is_left_to_ci(item, config)])
        items[:] = [item for item in items if not is_left_to_ci(item, config)]
    # A group stays on one worker: so there is one cluster at a time, and a file's fixtures are made once.
    items.sort(key=lambda item: not item.get_closest_marker("ray"))
    for item in items:
        item.add_marker(pytest.mark.xdist_group("ray" if item.get_closest_marker("ray") else item.path.stem))


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and not item.config.getoption("--long"):
        pytest.skip("It takes minutes; `make test ARGS=--long` runs it.")
    if item.get_closest_marker("gpu") and not shutil.which("nvidia-smi"):
        pytest.skip("There is no NVIDIA GPU.")
    if (item.get_closest_marker("vllm") or item.get_closest_marker("gpu")) and not find_spec("vllm"):
        if item.config.getoption("--require-vllm"):
            pytest.fail("vLLM is not installed.")
        pytest.skip("vLLM is not in this environment; `make test-vllm-cpu` runs this in another.")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("TILTYARD_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TILTYARD_CACHE", str(tmp_path / "cache"))
    return tmp_path / "home"


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="module")
def s3_server(tmp_path_factory):
    with S3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch):
    for name, value in s3_server.variables.items():
        monkeypatch.setenv(name, value)
    s3_server.prefix = uuid.uuid4().hex[:8]
    s3_server.url = f"s3://{s3_server.bucket}/{s3_server.prefix}"
    return s3_server


@pytest.fixture
def store(home):
    from tiltyard.store.store import Store

    return Store(home)


@pytest.fixture
def api(store, home):
    api = Api(store, home)
    with store.arena.kept_open(), listening(api.app) as api.url:
        yield api


@pytest.fixture
def cli(capsysbinary):
    from tiltyard.cli.app import main

    def cli(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(list(map(str, arguments)))
        stdout, stderr = capsysbinary.readouterr()
        return ending.value.code, stdout.decode(), stderr.decode()

    return cli


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with stand_in_hub(monkeypatch, tmp_path / "hub") as hub:
        yield hub


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return models.build_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="session")
def tiny_reward(tmp_path_factory):
    return models.build_reward_model(tmp_path_factory.mktemp("models") / "reward")


@pytest.fixture
def model_copy(tiny_model, tmp_path):
    return shutil.copytree(tiny_model, tmp_path / "copy")


@pytest.fixture(scope="session")
def tokenizer():
    from tiltyard.chat.tokenizer import Tokenizer

    return Tokenizer(models.build_tokenizer())


@pytest.fixture
def python(tmp_path):
    with python_commands(tmp_path) as start:
        yield start
