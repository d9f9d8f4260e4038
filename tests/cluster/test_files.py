"""The files for `ray up` and `serve deploy`. Nothing here calls AWS: botocore only lends its API's schema."""

import fcntl
import os
import re
import shutil
import socket
import subprocess
from fnmatch import fnmatch

import pytest
import yaml
from botocore.session import Session
from botocore.validate import validate_parameters
from ray.autoscaler._private.util import validate_config
from ray.serve.schema import ServeDeploySchema

from support.commands import ROOT
from tiltyard.cluster.names import CONFIGURED_API
from tiltyard.settings.operator import read_settings
from tiltyard.settings.storage import VARIABLES

FILES = ["cluster.yaml", "examples/own-machines.yaml"]


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("It opened a connection."))


def read(name):
    return yaml.safe_load((ROOT / name).read_text())


def test_ray_accepts_the_cluster_files():
    from ray.autoscaler._private.util import prepare_config

    for name in FILES:
        validate_config(prepare_config(read(name)))


@pytest.mark.parametrize("name", FILES)
def test_the_dashboard_is_private_the_token_is_on_and_no_other_ray_is_stopped(name):
    config = read(name)
    (head,), (worker,) = config["head_start_ray_commands"], config["worker_start_ray_commands"]
    assert config["auth_mode"] == "token" and "--dashboard-host=127.0.0.1 " in head
    assert "ray stop" not in head + worker and "--autoscaling-config=" in head
    setup = "".join(config["setup_commands"])
    assert set(re.findall(r"TILTYARD_\w+", setup)) <= {
        *VARIABLES,
        "TILTYARD_GPUS",
        "TILTYARD_WORKER_MEMORY_GIB",
    }
    assert "`" not in setup  # The shell would run what is between them, even in a here-document's comment.
    (pins,) = config["cluster_synced_files"]
    assert config["head_setup_commands"][-1].endswith(f"> {pins}")
    assert f"-c {pins} " in config["worker_setup_commands"][0]


@pytest.mark.parametrize("name", FILES)
def test_no_node_runs_its_workers_at_a_low_priority(name):
    assert "\nexport RAY_worker_niceness=0 " in read(name)["setup_commands"][0]


@pytest.mark.parametrize("name", FILES)
def test_the_head_reports_no_usage_though_ray_up_turns_that_on(name):
    config = read(name)
    assert " --disable-usage-stats " in config["head_start_ray_commands"][0]
    assert "\nexport RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:" in config["setup_commands"][0]


@pytest.mark.skipif(not shutil.which("apt-get"), reason="There is no apt.")
@pytest.mark.parametrize("lock", ["lists/lock", "lock-frontend"])
def test_set_up_waits_for_each_of_apts_locks(tmp_path, lock):
    """The real apt, in a folder of its own with no sources, where both packages are installed."""
    for folder in ("lists/partial", "archives/partial"):
        (tmp_path / folder).mkdir(parents=True)
    installed = "Package: python3-{}\nStatus: install ok installed\nArchitecture: all\nVersion: 1\n\n"
    (tmp_path / "status").write_text("".join(map(installed.format, ("venv", "dev"))))
    places = ("Dir", "Dir::Etc", "Dir::State", "Dir::Cache", "Dir::Log")
    (tmp_path / "own.conf").write_text(
        "".join(f'{place} "{tmp_path}";' for place in places) + f'Dir::State::status "{tmp_path}/status";'
    )
    (command,) = (one for one in read("cluster.yaml")["setup_commands"] if "apt-get" in one)
    # A sleep tells the test, and lasts until that has let go of the lock.
    script = f'sudo() {{ env "$@" >&2; }}; sleep() {{ echo waiting; read; }}; ({command})'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    env = os.environ | {"APT_CONFIG": str(tmp_path / "own.conf")}
    with (tmp_path / lock).open("w") as held:
        fcntl.lockf(held, fcntl.LOCK_EX)
        set_up = subprocess.Popen(["bash", "-c", script], env=env, **pipes)
        first = set_up.stdout.readline()
    assert (first, set_up.communicate("\n")[0], set_up.returncode) == ("waiting\n", "", 0)


def test_set_up_fails_if_apt_never_works():
    (command,) = (one for one in read("cluster.yaml")["setup_commands"] if "apt-get" in one)
    assert (
        subprocess.run(["bash", "-c", f"sudo() {{ false; }}; sleep() {{ :; }}; ({command})"]).returncode == 1
    )


def test_ec2_would_take_each_node_and_ray_reads_each_key_of_the_provider():
    """Ray's schema lets any key through in both places."""
    import ray.autoscaler._private.aws as aws

    config = read("cluster.yaml")
    shape = Session().get_service_model("ec2").operation_model("RunInstances").input_shape
    types = shape.members["InstanceType"].enum
    for node in config["available_node_types"].values():
        validate_parameters(node["node_config"] | {"MinCount": 1, "MaxCount": 1}, shape)
        assert node["node_config"]["InstanceType"] in types and node["node_config"]["SecurityGroupIds"]
    source = "".join(
        (ROOT / aws.__path__[0] / name).read_text() for name in ("config.py", "node_provider.py")
    )
    assert [key for key in config["provider"] if key != "type" and f'"{key}"' not in source] == []


def test_workers_come_from_zero_are_terminated_and_are_what_the_settings_expect():
    config, settings = read("cluster.yaml"), read_settings(ROOT / "examples/production-settings.yaml")
    head, worker = (config["available_node_types"][name] for name in ("head", "l40s"))
    assert "GPU" not in head["resources"] and worker["min_workers"] == 0
    assert config["provider"]["cache_stopped_nodes"] is False
    assert settings.gpus == min(config["max_workers"], worker["max_workers"]) * worker["resources"]["GPU"]
    assert settings.gpus_per_node == worker["resources"]["GPU"]
    assert (settings.gpu_type, worker["node_config"]["InstanceType"][:4]) == ("L40S", "g6e.")
    assert worker["node_config"]["InstanceType"] == "g6e.2xlarge"
    assert "TILTYARD_WORKER_MEMORY_GIB=64 " in config["setup_commands"][0]


def test_every_node_has_the_rights_for_each_s3_call_and_only_ssh_comes_in():
    stack = {name: one["Properties"] for name, one in read("examples/aws-stack.yaml")["Resources"].items()}
    roles = {one["InstanceProfileName"]: one["Roles"][0]["Ref"] for one in stack.values() if "Roles" in one}
    rights = {
        "list_objects_v2": "ListBucket",
        "list_multipart_uploads": "ListBucketMultipartUploads",
        "abort_multipart_upload": "AbortMultipartUpload",
        "delete_objects": "DeleteObject",
        **dict.fromkeys(["get_object", "download_file"], "GetObject"),
        **dict.fromkeys(["put_object", "upload_file"], "PutObject"),
    }
    source = (ROOT / "platform/tiltyard/artifacts/bucket.py").read_text()
    calls = set(re.findall(r'(?:_client\.(?=\w+\()|_pages\(")(\w+)', source)) - {"get_paginator"}
    assert calls == set(rights)
    for node in read("cluster.yaml")["available_node_types"].values():
        role = stack[roles[node["node_config"]["IamInstanceProfile"]["Name"]]]
        policies = [stack[one["Ref"]]["PolicyDocument"] for one in role["ManagedPolicyArns"]]
        given = [action for policy in policies for one in policy["Statement"] for action in one["Action"]]
        assert all(any(fnmatch(f"s3:{right}", action) for action in given) for right in rights.values())
    (opening,) = stack["Group"]["SecurityGroupIngress"]
    assert (opening["FromPort"], opening["ToPort"], opening["CidrIp"]) == (22, 22, {"Ref": "SshFrom"})


def test_the_manual_lists_exactly_the_values_to_fill_in():
    in_file, in_manual = (
        set(re.findall(r"FILL_IN_\w+", (ROOT / name).read_text())) for name in ("cluster.yaml", "docs/aws.md")
    )
    assert in_file == in_manual != set()


def test_serve_accepts_the_config_and_the_driver_knows_its_application():
    (application,) = ServeDeploySchema.model_validate(read("serve_apps/config.yaml")).applications
    assert (application.name, application.route_prefix) == (CONFIGURED_API, "/")
