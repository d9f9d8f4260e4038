"""Models that are not on the Hub, sent to a service on another machine."""

import hashlib
import json
import os
import time
from pathlib import Path

import pytest

from tiltyard.api.clients import remote
from tiltyard.artifacts.upload import Upload
from tiltyard.service.uploads import Uploads
from tiltyard.store.statuses import Status


@pytest.fixture
def submit(api, cli, monkeypatch):
    monkeypatch.setenv("TILTYARD_URL", api.url)
    monkeypatch.setenv("TILTYARD_KEY", api.keys["ann"])
    monkeypatch.setattr(remote, "PIECE_BYTES", 100_000)
    return lambda folder: cli("submit", folder)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def offer(files, name="model"):
    hashes = {n: {"size": len(c), "sha256": hashlib.sha256(c).hexdigest()} for n, c in files.items()}
    return {"name": name, "files": hashes}


def test_a_folder_arrives_whole_without_what_is_no_part_of_the_model_and_only_once(submit, store, model_copy):
    expected = contents(model_copy)
    (model_copy / "optimizer.pt").write_text("large")
    status, output, log = submit(model_copy)
    assert (status, output, "Uploading" in log) == (0, "copy_v1\n", True)
    uploaded = store.get("copy_v1").submission.model_repo
    assert Path(uploaded).is_relative_to(store.home) and contents(uploaded) == expected
    status, output, log = submit(model_copy)
    assert (output, "Uploading" in log, store.get("copy_v2").submission.model_repo) == (
        "copy_v2\n",
        False,
        uploaded,
    )


def test_the_shards_that_are_sent_are_those_of_the_index(submit, store, model_copy):
    (model_copy / "model.safetensors").rename(model_copy / "model-00000.safetensors")
    index = {"weight_map": {"lm_head.weight": "model-00000.safetensors"}}
    (model_copy / "model.safetensors.index.json").write_text(json.dumps(index))
    expected = contents(model_copy)
    (model_copy / "model-00001-of-00002.safetensors").write_text("of an earlier save")
    assert submit(model_copy)[0] == 0
    assert contents(store.get("copy_v1").submission.model_repo) == expected


def test_an_upload_that_was_cut_off_cannot_be_submitted_until_it_is_resumed(api, submit, model_copy):
    upload, weights = Upload.of(model_copy).model_dump(), (model_copy / "model.safetensors").read_bytes()
    offered = api("/api/uploads", upload)[1]
    route = f"/api/uploads/{offered['upload_id']}/model.safetensors?offset=0"
    assert api(route, weights[:1000]) == api(route, weights[:1000]) == (200, {"offset": 1000})
    assert api("/api/uploads", upload)[1]["missing"]["model.safetensors"] == 1000
    assert api("/api/submissions", {"model_repo": offered["repo"]})[0] == 422
    assert submit(model_copy)[0] == 0 and contents(offered["repo"]) == contents(model_copy)


def test_only_its_sender_may_use_an_upload(api, submit, store, model_copy):
    submit(model_copy)
    uploaded = store.get("copy_v1").submission.model_repo
    assert api("/api/submissions", {"model_repo": uploaded}, by="bob")[0] == 403
    assert (
        api(f"/api/uploads/{Path(uploaded).parents[1].name}/config.json?offset=0", b"{}", by="bob")[0] == 404
    )


@pytest.mark.parametrize(
    ("name", "extra", "words"),
    [
        ("..", "vocab.json", "cannot be the name"),
        ("m", "../x.json", "cannot be the name"),
        ("m", "a.py", "a.py"),
    ],
)
def test_a_name_that_is_no_part_of_a_checkpoint_is_refused(api, store, name, extra, words):
    status, answer = api("/api/uploads", offer({"config.json": b"{}", extra: b"x"}, name))
    assert (status, words in str(answer), (store.home / "uploads").exists()) == (422, True, False)


def test_other_bytes_than_were_offered_are_refused_and_can_be_sent_again(api):
    offered = api("/api/uploads", offer({"config.json": b"{}"}))[1]
    route = f"/api/uploads/{offered['upload_id']}/config.json?offset=0"
    assert "goes past the 2 bytes" in str(api(route, b"{ }"))
    assert "does not match its hash" in str(api(route, b"[]"))
    assert api(route, b"{}")[0] == 200 and contents(offered["repo"]) == {"config.json": b"{}"}


def test_the_operator_limits_the_size(api, submit, model_copy):
    api.configure(api_upload_gb=0)
    status, _, log = submit(model_copy)
    assert (status, "api_upload_gb" in log) == (2, True)


def test_an_upload_stays_until_its_submission_is_torn_down(submit, store, model_copy):
    submit(model_copy)
    uploaded, long_ago = Path(store.get("copy_v1").submission.model_repo), time.time() - 4000
    os.utime(uploaded.parents[1] / "offer.json", (long_ago, long_ago))
    for status, stays in ((Status.FAILED, True), (Status.TORNDOWN, False)):
        store.set_status(store.get("copy_v1"), status, "scripted.")
        store.finish(store.get("copy_v1"))
        Uploads(store).expire()
        assert uploaded.exists() == stays
    assert model_copy.exists()


@pytest.mark.parametrize(
    ("repo", "status"),
    [
        ("s3://team/models/a", 200),
        ("s3://team/models-private/a", 403),
        ("s3://team/models/../secrets", 422),
        ("s3://other/models/a", 403),
    ],
)
def test_a_prefix_must_be_under_one_that_the_operator_allows(api, repo, status):
    api.configure(api_s3_prefixes=["s3://team/models/"])
    assert api("/api/submissions", {"model_repo": repo})[0] == status
