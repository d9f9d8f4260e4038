"""`ray up`, then `ray job submit`, on nodes that share no disk. Artifacts are kept for 0 days."""

import json
import re
import time
from types import SimpleNamespace

import pytest

from support.backends import PASSWORD, eventually
from support.commands import WHOLE_LIFE, stages
from support.models import build_model
from support.nodes import HEAD, WORKERS, working_dir
from tiltyard.cluster.names import Names
from tiltyard.results.records import record

pytestmark = [pytest.mark.ray, pytest.mark.nodes, pytest.mark.timeout(1500)]


def test_the_head_reports_no_usage_after_a_plain_ray_up(laptop):
    assert laptop.dashboard("/usage_stats_enabled")["data"]["usageStatsEnabled"] is False


@pytest.fixture(scope="module")
def two_users(laptop, folder, tiny_reward):
    """Ann sends her model with her job, and Bob, at the same time, names one in S3."""
    anns = working_dir(folder / "a", build_model(folder / "anns"), tiny_reward, quantization="none")
    in_s3 = laptop.s3.put_folder(build_model(folder / "bobs", seed=1), "models/bobs")
    bobs = working_dir(folder / "b", in_s3, tiny_reward, quantization="none")
    jobs = [laptop.submit(job, "model.json", "--out", "out", LOAD_ACTORS=3) for job in (anns, bobs)]
    outputs, records = [laptop.finish(job) for job in jobs], {}
    for output, name in zip(outputs, ("anns_v1", "bobs_v1"), strict=True):
        on_head = re.search(r"ray rsync-down CLUSTER_FILE (\S+) out", output)[1]
        laptop.run("ray", "rsync-down", laptop.file, on_head, folder / name)
        (records[name],) = json.loads((folder / name / "records.json").read_text())
    return SimpleNamespace(outputs=outputs, records=records, leftovers=laptop.leftovers())


def test_one_of_two_jobs_at_once_is_the_driver_of_both(two_users):
    assert sum("Another run is this store's driver" in output for output in two_users.outputs) == 1


def test_each_user_fetches_the_results_of_their_own_submission(two_users):
    for name, fetched in two_users.records.items():
        assert (fetched["submission_id"], fetched["status"], stages(fetched)) == (
            name,
            "torndown",
            WHOLE_LIFE,
        )
        assert [(row["succeeded"], row["failed"]) for row in fetched["latencies"]] == [(6, 0), (6, 0)]


def test_the_load_comes_from_every_node(two_users, laptop):
    for name in two_users.records:
        assert laptop.nodes_of(f"{Names(laptop.store.id).job(name, 'sweep', 1)}.load-") == {HEAD, *WORKERS}
        assert f"The load comes from the nodes {', '.join([HEAD, *WORKERS])}." in laptop.log(name)


def test_no_job_prints_the_databases_password(two_users):
    assert PASSWORD not in "".join(two_users.outputs)


def test_two_jobs_leave_nothing_but_the_users_own_model_in_s3(two_users, laptop, folder):
    assert two_users.leftovers == []
    assert len(laptop.s3.keys("models/bobs")) == len(list((folder / "bobs").iterdir()))


@pytest.fixture(scope="module")
def outages(laptop, folder, tiny_reward):
    """One life that loses the quantizer's node, S3, PostgreSQL, and then the replica's node."""
    sent = working_dir(folder / "job", build_model(folder / "tried"), tiny_reward, quantization="int8")
    job = laptop.submit(sent, "model.json", SWEEP_REQUESTS=80, SWEEP_BATCH_SIZES=2)
    name = Names(laptop.store.id).application("tried_v1")

    laptop.until_logged("tried_v1", "Fetching", job)
    (first,) = laptop.nodes_of(f"{name}.quantize-1.quantizer", "ALIVE")
    laptop.machines[first].crash()
    laptop.s3.stop()
    laptop.until_logged("tried_v1", "Waiting, for up to 300 s: s3://tiltyard/artifacts cannot be read", job)
    laptop.s3.start()

    laptop.until_logged("tried_v1", "Quantizing", job)
    laptop.postgres.stop()
    eventually(lambda: "is not available" in job.output())
    time.sleep(3)
    laptop.postgres.start()

    laptop.wait_for_nodes()
    laptop.until_logged("tried_v1", "Batch size 2: 80 requests", job)
    (serving,) = laptop.nodes_of(f"::{name}#", "ALIVE")
    # The job may end before this node is back, and only the caches of nodes that are up can be cleared.
    laptop.machines[serving].replace()
    laptop.finish(job)

    tried = record(laptop.store, laptop.store.get("tried_v1")).model_dump(mode="json")
    return SimpleNamespace(name=name, record=tried, leftovers=laptop.leftovers())


def test_a_lost_worker_costs_one_retry_and_an_outage_of_s3_or_postgresql_none(outages, laptop):
    preflight, quantize, deploy, stress, *rest = WHOLE_LIFE
    retried = [("quantize", "retried"), quantize, deploy, stress, ("sweep", "retried"), deploy]
    assert stages(outages.record) == [preflight, *retried, *rest], laptop.log("tried_v1")


def test_lost_workers_and_outages_spoil_no_figure(outages):
    (row,) = outages.record["latencies"]
    assert (row["succeeded"], row["failed"], outages.record["quality"]["passed"]) == (80, 0, True)


def test_the_work_of_a_lost_worker_moves_to_another(outages, laptop):
    (quantizer,) = laptop.nodes_of(f"{outages.name}.quantize-2.quantizer")
    assert quantizer in WORKERS and laptop.nodes_of(f"::{outages.name}#") == set(WORKERS)


def test_lost_workers_and_outages_leave_nothing_behind(outages):
    assert outages.leftovers == []
