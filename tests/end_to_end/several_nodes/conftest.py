"""A head and two workers with a logical GPU each, from examples/own-machines.yaml by `ray up`."""

import json
import os
import shutil
import subprocess
import sys
import urllib.request
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest
import yaml

from support.backends import S3, Postgres, eventually, program
from support.commands import ONE_THREAD, QUICK, ROOT
from support.nodes import HEAD, LAPTOP, WORKERS, Machine, private_network, tool
from tiltyard.store.store import Store

DASHBOARD = "http://127.0.0.1:8265"
# Of two cores, three nodes' own accounts would otherwise take much. A dead node is noticed in seconds.
TUNED = {
    "AUTOSCALER_HEARTBEAT_TIMEOUT_S": "15",
    "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.25",
    "RAY_LOG_MONITOR_MANY_FILES_THRESHOLD": "0",
    "REPORTER_UPDATE_INTERVAL_MS": "30000",
    "RAY_health_check_period_ms": "1000",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "HF_HUB_OFFLINE": "1",
}


class Laptop:
    """What a user of the cluster can do and see."""

    def __init__(self, folder, machines, s3, postgres):
        self.folder, self.machines, self.s3, self.postgres = folder, machines, s3, postgres
        self.file, self.database = folder / "cluster.yaml", postgres.new_database()
        self.store = Store(folder / "unused", self.database)
        own = {"HOME": str(folder), "RAY_TMPDIR": str(folder)}
        self.env = os.environ | own | {"RAY_AUTH_MODE": "token", "RAY_API_SERVER_ADDRESS": DASHBOARD}

    def start(self, name, *arguments, cwd=ROOT, env=None):
        with (self.folder / f"{len(list(self.folder.glob('*.log')))}.log").open("w") as log:
            process = subprocess.Popen(
                [tool(name), *map(str, arguments)],
                cwd=cwd,
                env=self.env | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        process.output = Path(log.name).read_text
        return process

    def run(self, *arguments, **options):
        return self.finish(self.start(*arguments, **options))

    def finish(self, process):
        assert process.wait(600) == 0, process.output()
        return process.output()

    def submit(self, working_dir, *arguments, options=(), **settings):
        shutil.copytree(ROOT / "jobs", working_dir / "jobs", dirs_exist_ok=True)
        variables = QUICK | {
            name if name.startswith(("RAY", "TILTYARD")) else f"TILTYARD_{name}": str(value)
            for name, value in settings.items()
        }
        job = ["--working-dir", ".", "--runtime-env-json", json.dumps({"env_vars": variables}), *options]
        return self.start(
            "ray", "job", "submit", *job, "--", "python", "jobs/driver.py", *arguments, cwd=working_dir
        )

    def dashboard(self, path):
        return json.loads(self.get(DASHBOARD + path))

    def get(self, url):
        token = (self.folder / ".ray/auth_token").read_text().strip()
        request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
        with urllib.request.urlopen(request, timeout=60) as response:
            return response.read().decode()

    def state(self, kind):
        return self.dashboard(f"/api/v0/{kind}?detail=true&limit=10000")["data"]["result"]["result"]

    def live_nodes(self):
        return sorted(node["node_ip"] for node in self.state("nodes") if node["state"] == "ALIVE")

    def wait_for_nodes(self):
        eventually(lambda: self.live_nodes() == [HEAD, *WORKERS], 300, errors=OSError)

    def nodes_of(self, words, state=None):
        """Where the actors with these words in their names are, or were."""
        addresses = {node["node_id"]: node["node_ip"] for node in self.state("nodes")}
        actors = [actor for actor in self.state("actors") if words in actor["name"] and actor["node_id"]]
        return {addresses[actor["node_id"]] for actor in actors if state in (None, actor["state"])}

    def log(self, submission_id):
        return "\n".join(line.entry for line in self.store.log_lines([submission_id]))

    def until_logged(self, submission_id, words, job):
        def is_there():
            has_ended, is_logged = job.poll() is not None, words in self.log(submission_id)
            assert is_logged or not has_ended, job.output()
            return is_logged

        eventually(is_there, 400)

    def leftovers(self):
        """The actors, jobs, artifacts and cached models that are still there."""
        with suppress(AssertionError):  # Ray's own accounts trail by a moment.
            eventually(lambda: not self._actors_and_jobs(), 30)
        cached = [name for machine in self.machines.values() for name in machine.cached()]
        weights = [name for name in cached if not name.startswith("description-")]
        return [*self._actors_and_jobs(), *self.s3.keys("artifacts"), *self.s3.unfinished(), *weights]

    def _actors_and_jobs(self):
        live = [actor for actor in self.state("actors") if actor["state"] != "DEAD"]
        ours = [
            actor for actor in live if self.store.id in actor["name"] or "GPU" in actor["required_resources"]
        ]
        jobs = [job["submission_id"] for job in self.dashboard("/api/jobs/") if job["status"] == "RUNNING"]
        return [actor["name"] for actor in ours] + [job for job in jobs if job]


def cluster_file(laptop):
    """The example, but with the package that is here in place of an installation."""
    config = yaml.safe_load((ROOT / "examples/own-machines.yaml").read_text())
    assert [config["provider"]["head_ip"], *config["provider"]["worker_ips"]] == [HEAD, *WORKERS]
    config["cluster_name"] = f"test-{laptop.store.id}"  # Clusters of one name share their SSH connections.
    config["auth"] = {"ssh_user": "root", "ssh_private_key": str(laptop.folder / "key")}
    variables = laptop.s3.variables | TUNED | ONE_THREAD | {"PYTHONPATH": os.environ["PYTHONPATH"]}
    variables |= {"TILTYARD_DATABASE": laptop.database, "TILTYARD_ARTIFACT_RETENTION_DAYS": "0"}
    exports = [f"echo export {name}={value} >> ~/.tiltyard-env" for name, value in variables.items()]
    assert "-m venv ~/tiltyard-venv" in config["setup_commands"].pop()
    config["setup_commands"].append(" && ".join([*exports, f"ln -sfn {sys.prefix} ~/tiltyard-venv"]))
    a_jobs_own_wins = r"WAIT_TIME_S=\${RAY_JOB_STOP_WAIT_TIME_S:-90}"
    config["setup_commands"][0] = config["setup_commands"][0].replace("WAIT_TIME_S=90", a_jobs_own_wins)
    config["head_setup_commands"] = ["touch ~/tiltyard-pins.txt"]
    config["worker_setup_commands"] = ["test -f ~/tiltyard-pins.txt -a -f ~/tiltyard/pyproject.toml"]
    config["head_start_ray_commands"][-1] += f" --num-gpus=0 --object-store-memory={2**27}"
    config["worker_start_ray_commands"][-1] += f" --num-gpus=1 --object-store-memory={2**27}"
    return yaml.safe_dump(config)


@pytest.fixture(scope="package")
def laptop(tmp_path_factory):
    for name, package in (("ssh", "OpenSSH"), ("rsync", "rsync"), ("unshare", "util-linux")):
        program(name, package)
    folder, hidden = tmp_path_factory.mktemp("laptop"), tmp_path_factory.getbasetemp()
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / "key"], check=True)
    with private_network(), ExitStack() as stack:
        s3 = stack.enter_context(S3(tmp_path_factory.mktemp("s3"), LAPTOP))
        postgres = stack.enter_context(Postgres(LAPTOP))
        key, disks = (folder / "key.pub").read_text(), tmp_path_factory.mktemp("disks")
        machines = {
            address: stack.enter_context(closing(Machine(address, disks / address, key, hidden)))
            for address in (HEAD, *WORKERS)
        }
        laptop = Laptop(folder, machines, s3, postgres)
        laptop.file.write_text(cluster_file(laptop))
        laptop.run("ray", "up", "--yes", "--no-config-cache", laptop.file)
        tunnel = laptop.start("ray", "dashboard", "--no-config-cache", laptop.file)
        stack.callback(tunnel.wait)
        stack.callback(os.killpg, tunnel.pid, 9)
        laptop.wait_for_nodes()
        yield laptop
