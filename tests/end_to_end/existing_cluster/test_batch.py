"""One run by `ray job submit`, of a good submission and six that fail, and then the good one's export."""

import json
import shutil
import sys
from types import SimpleNamespace

import pytest
from ray import serve
from ray.job_submission import JobSubmissionClient

import tiltyard
from support.cluster import actors_of, job_names
from support.commands import WHOLE_LIFE, files_holding, log_text, stages
from support.models import change_weights
from support.quantizing import quantized
from support.servers import serving
from support.service import CHAT, call
from tiltyard.cluster.applications import Applications

pytestmark = pytest.mark.ray
SETTINGS = {
    "TILTYARD_SWEEP_SEARCH": "false",
    "TILTYARD_SWEEP_REQUESTS": "10",
    "TILTYARD_ARENA_PROMPTS": "0",
    "TILTYARD_CALIBRATION_CONVERSATIONS": "4",
    "TILTYARD_QUALITY_CONVERSATIONS": "4",
    "TILTYARD_MAX_KL_DIVERGENCE": "0.025",  # Between the tiny model's damage in fp8 and in w4a16.
}


@pytest.fixture(scope="module")
def batch(python, home, folder, tiny_model, submission):
    """The command as `job`, and each record under the name of its submission."""
    damaged, corrupt = (shutil.copytree(tiny_model, folder / name) for name in ("damaged", "corrupt"))
    (corrupt / "model.safetensors").write_bytes(b"not a checkpoint")
    unloadable = quantized(tiny_model, "int8", folder / "odd")
    change_weights(unloadable, lambda tensors: tensors.pop("model.norm.weight"))
    paths = [
        submission("damaged", damaged, quantization="w4a16"),
        submission("damaged_twin", damaged, quantization="w4a16"),
        submission("good", quantization="auto", hf_token="hf_SECRET", latency_limit=45),
        submission("absent", "nobody/nothing"),
        submission("corrupt", corrupt),
        submission("unloadable", unloadable),
        submission(
            "slow",
            quantization="auto",
            latency_limit=0.0001,
            generation_params={"best_of": 1, "max_output_tokens": 1},
        ),
    ]
    with serving(lambda _: (404, {"error": "Not found"}, {"X-Error-Code": "RepoNotFound"})) as hub:
        variables = SETTINGS | {"TILTYARD_HOME": str(home), "HF_ENDPOINT": hub, "HF_HUB_OFFLINE": "0"}
        job = python(
            *("-m", "ray.scripts.scripts", "job", "submit", "--working-dir", "jobs"),
            *("--runtime-env-json", json.dumps({"env_vars": variables})),
            *("--", sys.executable, "driver.py", *paths, "--out", folder / "out"),
        ).finish(1)
    records = json.loads((folder / "out" / "records.json").read_text())
    named = {path.stem: record for path, record in zip(paths, records, strict=True)}
    return SimpleNamespace(job=job, records=records, **named)


def test_the_good_submission_goes_through_its_whole_life_beside_the_failures(batch):
    assert (batch.good["status"], stages(batch.good)) == ("torndown", WHOLE_LIFE), batch.good["error"]
    assert [record["status"] for record in batch.records if record is not batch.good] == ["failed"] * 6


def test_the_record_has_what_the_replica_holds(batch):
    assert batch.good["engine_limits"]["requests"] == 16


def test_no_failure_prints_a_traceback(batch):
    assert "Traceback" not in batch.job.stdout + batch.job.stderr


def test_the_written_record_is_the_one_that_show_gives(batch):
    assert batch.good == tiltyard.show("tiny_v1")


def test_auto_on_a_gpu_is_fp8_on_one_gpu_and_passes_the_gate(batch):
    good = batch.good
    assert (good["quantization"], good["quality"]["passed"]) == ("fp8", True)
    assert good["settings"]["tensor_parallel"] == 1


def test_the_stress_check_and_the_sweep_have_a_gpus_default_sizes(batch):
    assert (batch.good["stress_check"]["succeeded"], batch.good["stress_check"]["passed"]) == (30, True)
    levels = [(row["batch_size"], row["succeeded"], row["failed"]) for row in batch.good["latencies"]]
    assert levels == [(size, 10, 0) for size in (1, 3, 5, 6, 8, 10)]


@pytest.fixture(scope="module")
def good_requests(batch, folder):
    requests = map(json.loads, (folder / "out" / "requests.jsonl").read_text().splitlines())
    return [request for request in requests if request["submission_id"] == "tiny_v1"]


def test_every_measured_request_is_written_out(batch, good_requests):
    measured = [request for request in good_requests if request["phase"] == "measured"]
    assert len(measured) == batch.good["traffic"]["replies"] == 90


def test_the_sweep_sends_full_prompts_that_miss_the_prefix_cache(batch, good_requests):
    assert min(request["input_tokens"] for request in good_requests if request["stage"] == "sweep") > 1000
    assert batch.good["sweep_traffic"] == "cold"
    assert {row["cache_hit_rate"] for row in batch.good["latencies"]} == {0}


def test_only_the_quantizer_and_the_replica_hold_a_gpu(batch, cluster, store):
    actors = [actor for actor in actors_of(cluster, store) if "tiny-v1" in actor.name]
    with_gpu = [actor.class_name.partition(":")[0] for actor in actors if actor.required_resources.get("GPU")]
    assert sorted(with_gpu) == ["Quantizer", "ServeReplica"]
    assert [actor.class_name for actor in actors].count("LoadActor") == 3


def test_each_job_is_named_after_its_submission_and_stage(batch, cluster, store):
    expected = [f"tiny-v1.tiltyard-{store.id}.{stage}-1" for stage in ("quantize", "stress", "sweep")]
    assert job_names(cluster, store, "tiny-v1") == expected


def test_the_hub_token_is_in_no_output_dashboard_page_or_file(batch, cluster, store, home, folder):
    client = JobSubmissionClient(cluster.dashboard_url)
    logs = [client.get_job_logs(name) for name in job_names(cluster, store)]
    assert "SECRET" not in repr([batch.job.stdout, client.list_jobs(), actors_of(cluster, store), logs])
    assert files_holding(b"hf_SECRET", home, folder / "out") == []


def test_a_repo_that_does_not_exist_fails_in_preflight(batch):
    assert "nobody/nothing does not exist" in batch.absent["error"]
    assert stages(batch.absent) == [("preflight", "failed")]


def test_a_corrupt_checkpoint_fails_once_and_its_log_has_the_jobs_output(batch):
    assert "is corrupt: model.safetensors cannot be read" in batch.corrupt["error"]
    assert stages(batch.corrupt)[1:] == [("quantize", "failed"), ("release", "done")]
    assert "The last output of the Ray Job" in log_text(batch.corrupt["submission_id"])


def test_a_log_holds_nothing_of_another_submission(batch, folder):
    assert "tiny" not in log_text(batch.corrupt["submission_id"]).replace(str(folder), "")


def test_a_checkpoint_that_cannot_be_loaded_fails_once_and_its_log_has_the_replicas_output(batch):
    assert batch.unloadable["error"].startswith("The checkpoint lacks 1 of the model's weights")
    assert stages(batch.unloadable)[2:] == [("deploy", "failed"), ("release", "done")]
    assert "The last output of the replica" in log_text(batch.unloadable["submission_id"])


def test_a_slow_model_fails_after_three_rounds_of_the_stress_check_and_is_not_swept(batch):
    slow = batch.slow
    assert "over the limit of 0.0001 s" in slow["error"]
    assert stages(slow)[3:] == [("stress", "failed"), ("release", "done")]
    assert (len(slow["stress_check"]["rounds"]), slow["latencies"], slow["throughput_3p7s"]) == (
        3,
        None,
        None,
    )


def test_the_same_weights_are_reused_without_a_job(batch):
    assert batch.good["artifact"]["reused"] is False
    assert batch.slow["artifact"] == batch.good["artifact"] | {"reused": True}
    assert "quantize-1" not in log_text(batch.slow["submission_id"])


def test_two_submissions_at_once_quantize_once(batch, cluster, store):
    assert sorted(record["artifact"]["reused"] for record in (batch.damaged, batch.damaged_twin)) == [
        False,
        True,
    ]
    assert "Waiting for a job that is already making the same weights" in batch.job.stdout
    assert len(job_names(cluster, store, "damaged")) == 1


def test_a_model_over_the_gates_limit_is_not_served_even_if_its_weights_were_reused(batch):
    for record in (batch.damaged, batch.damaged_twin):
        assert stages(record)[1:] == [("quantize", "failed"), ("release", "done")]
        assert "w4a16 does too much damage" in record["error"]
        assert record["quality"] == batch.damaged["quality"] | {"passed": False}


def test_a_model_over_the_gates_limit_cannot_be_exported(batch, tmp_path):
    with pytest.raises(tiltyard.InputError, match="failed the quality gate"):
        tiltyard.export("damaged_v1", tmp_path / "exported")


@pytest.fixture(scope="module")
def alone(batch, python, cluster, folder, submission, hub):
    """What each of the entry points in jobs/ and serve_apps/ did without a driver."""
    export = tiltyard.export(batch.good["submission_id"], folder / "exported")
    arguments = submission(quantization="fp8"), "--out", folder / "alone", "--push-to=acme"
    quantizing = python("jobs/quantize.py", *arguments, env=hub.env | SETTINGS)
    python(
        *("-c", "from ray.serve.scripts import cli; cli()", "run", "--non-blocking", "serve_apps.chat:app"),
        *(f"submission={export}/submission.yaml", f"config={export}/settings.yaml"),
        env={"TILTYARD_GPUS": "0"},
    ).finish()
    try:
        url = Applications(cluster).root_url()
        response = call(url, body=CHAT)
        sweep = python("jobs/sweep.py", "--url", url, "--batch-sizes", "2", "--requests", "4").finish()
    finally:
        serve.delete("default")
    quality = json.loads(quantizing.finish().stdout)
    return SimpleNamespace(export=export, quality=quality, response=response, sweep=json.loads(sweep.stdout))


def test_the_quantization_job_alone_makes_the_same_weights_as_a_run(alone, folder):
    weights = (folder / "alone/model.safetensors").read_bytes()
    assert weights == (alone.export / "model.safetensors").read_bytes()


def test_the_quantization_job_alone_pushes_what_passes_the_gate(alone, hub):
    assert (alone.quality["passed"], hub.commits) == (True, ["acme/tiny-FP8"])


def test_serve_run_serves_an_export(alone):
    status, reply = alone.response
    assert (status, reply["model_name"], len(reply["candidates"])) == (200, "tiny_v1", 4)


def test_the_sweep_job_alone_measures_a_url(alone):
    assert [(row["batch_size"], row["succeeded"]) for row in alone.sweep["latencies"]] == [(2, 4)]
