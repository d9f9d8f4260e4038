"""`tiltyard up` with more submissions than GPUs."""

import json
import re
import shutil
from datetime import datetime

import pytest
from ray.job_submission import JobSubmissionClient

import tiltyard
from support.arena import scorers_at
from support.cluster import actors_of
from support.commands import WHOLE_LIFE, brief_settings, files_holding, log_text, stages, write_chats
from support.servers import openai, prefers
from support.service import call

pytestmark = [pytest.mark.ray, pytest.mark.long]


def span(record):
    """The start of a submission's quantization, and the time at which its replica was gone."""
    times = {stage["stage"]: stage for stage in record["stages"]}
    last = times.get("retire") or times["teardown"]
    start, end = (datetime.fromisoformat(s["started_at"]).timestamp() for s in (times["quantize"], last))
    return start, end + last["seconds"]


def test_eight_submissions_and_a_run_share_two_gpus_in_order_and_each_log_is_its_own(
    up, run, cluster, store, home, folder, tiny_model, submission, webhook
):
    key, names = store.keys.add("ann", False), [f"model-{letter}" for letter in "abcdefgh"]
    fields = {"quantization": "none", "generation_params": {"best_of": 1, "max_output_tokens": 4}}
    with openai(prefers("e")) as scorers:
        env = brief_settings(
            ARENA_PROMPTS=3, PROVOKING_PROMPTS=0, JUDGE_KEY="judge-key", WEBHOOK_URL=webhook.url
        )
        service = up("--conversations", write_chats(folder, 3), env=env | scorers_at(scorers.url))
        ids = [
            call(
                f"{service.url}/models/submit",
                key,
                fields
                | {
                    "model_repo": str(shutil.copytree(tiny_model, folder / name)),
                    "hf_token": f"hf_SECRET{n}",
                },
            )[1]["submission_id"]
            for n, name in enumerate(names)
        ]
        too_large = run(submission("large"), "--json", env={"TILTYARD_GPUS": "8", "TILTYARD_REPLICAS": "3"})
        (refused,) = json.loads(too_large.finish(1).stdout)
        assert "the cluster has 2 GPUs" in refused["error"] and stages(refused) == [("preflight", "failed")]
        service.until(lambda: "Starting quantize" in log_text(ids[1]))
        places = [record["queue_position"] for record in tiltyard.list_submissions()[:8]]
        assert places == [None, None, 1, 2, 3, 4, 5, 6]

        meanwhile = run(submission(**fields), "--json", env=brief_settings(REPLICAS=2))
        (ran,) = json.loads(meanwhile.finish().stdout)
        service.until(lambda: not store.active() and len(webhook) == 10)

    assert (ran["status"], stages(ran)) == ("torndown", WHOLE_LIFE)
    records = [tiltyard.show(submission_id) for submission_id in ids]
    assert {(record["status"], record["error"], record["num_battles"]) for record in records} == {
        ("inactive", None, 7 * 3)
    }
    assert "Bearer judge-key" in scorers.keys
    starts, ends = zip(*map(span, [*records, ran]), strict=True)
    assert list(starts) == sorted(starts) and starts[-1] >= max(ends[:-1])
    assert (
        max(sum(start <= moment < end for start, end in zip(starts, ends, strict=True)) for moment in starts)
        == 2
    )
    for submission_id, name in zip(ids, names, strict=True):
        assert set(re.findall(r"model-[a-h]\b|tiny[-_]v", log_text(submission_id).replace("_v1", ""))) == {
            name
        }
    assert "at place 6 in the queue" in log_text(ids[-1])
    expected = [
        ("failed", refused["submission_id"]),
        *(("finished", submission_id) for submission_id in [*ids, ran["submission_id"]]),
    ]
    assert sorted((event["event"], event["submission_id"]) for event in webhook) == sorted(expected)

    jobs = JobSubmissionClient(cluster.dashboard_url)
    paths = ["/", "/submissions", "/leaderboard", "/api/submissions", f"/submit?like={ids[0]}"]
    paths += [f"/models/{ids[0]}", f"/submissions/{ids[0]}"]
    answers = [call(service.url + path, key) for path in paths]
    assert {status for status, _ in answers} == {200}
    own_jobs = [job.submission_id for job in jobs.list_jobs() if store.id in (job.submission_id or "")]
    on_show = [answers, webhook, service.stderr, jobs.list_jobs(), *map(jobs.get_job_logs, own_jobs)]
    assert "SECRET" not in repr(
        [on_show, actors_of(cluster, store), [log_text(submission_id) for submission_id in ids]]
    )
    assert {
        call(f"{service.url}/models/{submission_id}/teardown", key)[1]["status"] for submission_id in ids
    } == {"torndown"}
    service.stop()
    assert files_holding(b"SECRET", home) == []
