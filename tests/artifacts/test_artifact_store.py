"""The contract of both artifact stores, a folder and a real S3 server, and then what only S3 needs."""

import functools
import json
import logging
import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.servers import serving
from tiltyard.artifacts import bucket
from tiltyard.artifacts.artifact_store import open_artifact_store
from tiltyard.artifacts.bucket import Bucket
from tiltyard.artifacts.sources import fetch, fetch_description, resolve
from tiltyard.errors import Fault, Outage

only_s3 = pytest.mark.parametrize("artifacts", ["s3"], indirect=True)


FORMAT_1 = {
    "format_version": 1,
    "key": "key",
    "made_by": "first",
    "made_from": {"repo": "org/model", "version": "abc", "scheme": "none", "ignore": [], "libraries": {}},
    "files": {
        "weights": {"size": 3, "sha256": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"}
    },
}
REFUSAL = r"key.* was written by a newer Tiltyard \(format 2; this one reads up to 1\).* Upgrade"


@pytest.fixture(scope="module", autouse=True)
def shared_service_models():
    """Makes boto3 parse its description of S3 once, where every new client would parse it again."""
    from botocore import session

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(session, "create_loader", functools.cache(session.create_loader))
        yield


@pytest.fixture(params=["folder", "s3"])
def artifacts(request, tmp_path):
    is_s3 = request.param == "s3"
    return open_artifact_store(request.getfixturevalue("s3").url if is_s3 else str(tmp_path / "artifacts"))


def make(artifacts, content=b"abc", owner="first", key="key"):
    with artifacts.create(key, {}, owner) as draft:
        (draft / "weights").write_bytes(content)


def stored_files(artifacts):
    """The names of all files in the store and in this node's cache."""
    here = [path.name for path in artifacts.root.rglob("*") if path.is_file() and path.stat().st_size]
    return here + (list(Bucket(artifacts.location).list()) if "://" in artifacts.location else [])


def weights(artifacts):
    """The names of every owner's weight files, without the copies in a cache."""
    names = Bucket(artifacts.location).list() if "://" in artifacts.location else stored_files(artifacts)
    return [name for name in names if name.endswith("weights")]


def corrupt(artifacts, content):
    if "://" in artifacts.location:
        Bucket(artifacts.location).delete(["files/first/key/weights"])
        Bucket(artifacts.location).write_new("files/first/key/weights", content)
        shutil.rmtree(artifacts.root)
    else:
        (artifacts.folder("key") / "weights").write_bytes(content)


def write_artifact(artifacts, manifest):
    content = manifest if isinstance(manifest, bytes) else json.dumps(manifest).encode()
    if "://" in artifacts.location:
        Bucket(artifacts.location).write_new("files/first/key/weights", b"abc")
        Bucket(artifacts.location).write_new("manifests/key.json", content)
    else:
        (artifacts.root / "key").mkdir(parents=True)
        (artifacts.root / "key/weights").write_bytes(b"abc")
        (artifacts.root / "key/tiltyard-manifest.json").write_bytes(content)


def contents(artifacts):
    if "://" in artifacts.location:
        return Bucket(artifacts.location).list()
    return {path: path.read_bytes() for path in artifacts.root.glob("key/*")}


def test_the_manifest_has_its_format_and_each_files_size_and_hash(artifacts):
    make(artifacts)
    assert artifacts.find("key").model_dump() == FORMAT_1 | {"made_from": {}}


def test_an_unfinished_artifact_is_not_found_and_a_failure_leaves_no_files(artifacts):
    with pytest.raises(RuntimeError), artifacts.create("key", {}, "first") as draft:
        (draft / "weights").write_text("half")
        assert artifacts.find("key") is None
        raise RuntimeError
    assert stored_files(artifacts) == []


def test_the_first_writer_wins_because_its_artifact_may_be_in_use(artifacts):
    make(artifacts)
    make(artifacts, b"xyz", "second")
    assert (artifacts.find("key").made_by, artifacts.read("key", "weights")) == ("first", b"abc")


def test_concurrent_writers_leave_one_artifact_with_one_writers_bytes(artifacts, tmp_path):
    owners = ["ann", "bob", "cyd", "dee"]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda owner: make(artifacts, owner.encode(), owner), owners))
    for owner in owners:
        artifacts.delete_drafts(owner)
    artifacts.copy("key", tmp_path / "out")
    assert (tmp_path / "out/weights").read_text() == artifacts.find("key").made_by
    artifacts.delete("key", artifacts.find("key").made_by)
    assert stored_files(artifacts) == []


def test_an_artifact_that_lost_bytes_is_not_reused_and_is_made_again(artifacts):
    make(artifacts)
    corrupt(artifacts, b"a")
    assert artifacts.find("key") is None
    make(artifacts, owner="later.first")
    assert (artifacts.find("key").made_by, len(weights(artifacts))) == ("later.first", 1)
    artifacts.delete("key", "first")
    assert stored_files(artifacts) == []


def test_a_store_deletes_only_what_it_made(artifacts):
    make(artifacts, owner="model-v1.ours")
    for other in ("theirs", "our", "model-v1"):
        artifacts.delete("key", other)
        assert artifacts.read("key", "weights") == b"abc"
    artifacts.delete("key", "ours")
    assert stored_files(artifacts) == []


@pytest.mark.parametrize(("early", "late", "left"), [("first", "second", b"xyz"), ("second", "first", None)])
def test_another_stores_damaged_artifact_is_replaced_and_its_files_are_left_to_that_store(
    artifacts, early, late, left
):
    make(artifacts)
    corrupt(artifacts, b"a")
    make(artifacts, b"xyz", "second")
    assert (artifacts.read("key", "weights"), len(weights(artifacts))) == (b"xyz", 2)
    artifacts.delete("key", early)
    assert (artifacts.find("key") and artifacts.read("key", "weights"), len(weights(artifacts))) == (left, 1)
    artifacts.delete("key", late)
    assert stored_files(artifacts) == []


def test_an_artifact_with_a_damaged_manifest_is_not_deleted_by_another_store(artifacts):
    write_artifact(artifacts, b"{")
    before = contents(artifacts)
    artifacts.delete("key", "second")
    assert (contents(artifacts), len(before)) == (before, 2)


def test_copying_an_artifact_detects_a_changed_byte(artifacts, tmp_path):
    make(artifacts)
    corrupt(artifacts, b"abd")
    with pytest.raises(Fault, match="is damaged"):
        artifacts.copy("key", tmp_path / "out")


def test_a_process_killed_halfway_leaves_no_artifact_and_the_next_makes_it_whole(artifacts, python):
    script = (
        "import os, sys; from tiltyard.artifacts.artifact_store import open_artifact_store\n"
        "with open_artifact_store(sys.argv[1]).create('key', {}, 'killed') as draft:\n"
        "    (draft / 'first-shard').write_text('half'); os.kill(os.getpid(), 9)"
    )
    python("-c", script, artifacts.location).finish(-9)
    assert artifacts.find("key") is None
    make(artifacts)
    assert list(artifacts.find("key").files) == ["weights"]
    artifacts.delete_drafts("killed")
    assert "first-shard" not in stored_files(artifacts)


def test_an_artifact_in_the_first_format_opens_and_its_copy_says_which_format_it_is(artifacts, tmp_path):
    write_artifact(artifacts, FORMAT_1)
    assert (artifacts.folder("key") / "weights").read_bytes() == b"abc"
    artifacts.copy("key", tmp_path / "out")
    assert json.loads((tmp_path / "out/tiltyard-manifest.json").read_text()) == FORMAT_1


@pytest.mark.parametrize("fields", [FORMAT_1, {"parts": []}], ids=["the same fields", "other fields"])
def test_a_newer_artifact_is_refused_and_is_never_replaced_or_deleted(artifacts, tmp_path, caplog, fields):
    write_artifact(artifacts, fields | {"format_version": 2})
    before = contents(artifacts)
    for use in (
        lambda: artifacts.find("key"),
        lambda: artifacts.folder("key"),
        lambda: artifacts.read("key", "weights"),
        lambda: artifacts.copy("key", tmp_path / "out"),
        lambda: make(artifacts, b"xyz", "second"),
    ):
        with pytest.raises(Fault, match=REFUSAL) as refusal:
            use()
        assert not refusal.value.transient
    with caplog.at_level(logging.INFO, "tiltyard"):
        artifacts.delete("key", "first")
    artifacts.delete_drafts("first")
    assert (contents(artifacts), len(before), "newer Tiltyard" in caplog.text) == (before, 2, True)


@pytest.mark.parametrize(
    "manifest",
    [
        b"",
        json.dumps(FORMAT_1).encode()[:60],
        b"[]",
        FORMAT_1 | {"format_version": "two"},
        FORMAT_1 | {"files": {"../key/weights": FORMAT_1["files"]["weights"]}},
    ],
    ids=["empty", "cut short", "a list", "no version", "a file in another folder"],
)
def test_a_damaged_manifest_is_no_artifact_and_is_replaced(artifacts, manifest):
    write_artifact(artifacts, manifest)
    assert artifacts.find("key") is None
    make(artifacts, b"xyz", "second")
    assert artifacts.read("key", "weights") == b"xyz"


@only_s3
def test_a_changed_byte_never_enters_a_nodes_cache(artifacts):
    make(artifacts)
    corrupt(artifacts, b"abd")
    with pytest.raises(Fault, match="files/first/key/weights is damaged"):
        artifacts.folder("key")
    assert not list(artifacts.root.rglob("weights"))


@only_s3
def test_a_large_file_is_uploaded_in_parts_and_reaches_another_node_whole(artifacts, monkeypatch, tmp_path):
    monkeypatch.setattr(bucket, "PART_BYTES", 5 * 2**20)
    make(artifacts, content := random.Random(0).randbytes(11 * 2**20))
    assert Bucket(artifacts.location).list()["files/first/key/weights"].etag.endswith('-3"')
    monkeypatch.setenv("TILTYARD_CACHE", str(tmp_path / "other"))
    assert artifacts.folder("key").is_relative_to(tmp_path / "other")
    assert (artifacts.folder("key") / "weights").read_bytes() == content


@only_s3
def test_files_on_several_pages_are_listed_and_deleted_and_a_similar_key_is_not(artifacts, s3, monkeypatch):
    monkeypatch.setattr(Bucket, "_pages", functools.partialmethod(Bucket._pages, MaxKeys=10))
    monkeypatch.setattr(bucket, "_MAX_KEYS_PER_DELETE", 10)
    make(artifacts, key="key2")
    with artifacts.create("key", {}, "first") as draft:
        for number in range(25):
            (draft / str(number)).write_text("x")
    assert len(artifacts.find("key").files) == 25
    artifacts.delete("key", "first")
    assert s3.keys(s3.prefix) == [f"{s3.prefix}/files/first/key2/weights", f"{s3.prefix}/manifests/key2.json"]


@only_s3
def test_deleting_drafts_spares_finished_artifacts_and_other_owners_uploads(artifacts, s3):
    make(artifacts, owner="killed")
    for owner in ("killed", "killed-not"):
        s3.client.create_multipart_upload(Bucket=s3.bucket, Key=f"{s3.prefix}/files/{owner}/next/large")
    Bucket(s3.url).write_new("files/killed/next/small", b"x")
    artifacts.delete_drafts("killed")
    assert s3.unfinished() == [f"{s3.prefix}/files/killed-not/next/large"]
    assert list(Bucket(s3.url).list()) == ["files/killed/key/weights", "manifests/key.json"]


def test_more_keys_than_s3_deletes_in_one_request_are_deleted(s3):
    names = [str(number) for number in range(1005)]
    client = Bucket(s3.url)
    for name in (names[0], names[999], names[1000], names[-1]):
        client.write_new(name, b"x")
    client.delete(names)
    assert s3.keys(s3.prefix) == []


def test_a_prefix_is_a_source_that_is_pinned_to_its_content(s3, model_copy):
    (model_copy / "optimizer.pt").write_text("not needed")
    source = resolve(s3.put_folder(model_copy, s3.prefix), None, None)
    assert "model.safetensors" not in os.listdir(fetch_description(source, None))  # noqa: PTH208
    fetched = {path.name: path.read_bytes() for path in fetch(source, None).iterdir()}
    assert fetched == {name: (model_copy / name).read_bytes() for name in source.description + source.weights}
    assert "optimizer.pt" not in fetched

    shutil.rmtree(os.environ["TILTYARD_CACHE"])
    s3.client.put_object(Bucket=s3.bucket, Key=f"{s3.prefix}/model.safetensors", Body=b"other")
    assert resolve(s3.url, None, None).version != source.version
    with pytest.raises(Fault, match="changed after they were checked"):
        fetch(source, None)


def test_the_shards_under_a_prefix_are_those_of_its_index(s3, model_copy):
    shard = (model_copy / "model.safetensors").rename(model_copy / "model-00000.safetensors")
    (model_copy / "model.safetensors.index.json").write_text(f'{{"weight_map": {{"w": "{shard.name}"}}}}')
    (model_copy / "model-00001-of-00002.safetensors").write_text("of an earlier save")
    fetched = fetch(resolve(s3.put_folder(model_copy, s3.prefix), None, None), None)
    assert {path.name: path.read_bytes() for path in fetched.glob("*.safetensors")} == {
        shard.name: shard.read_bytes()
    }


@pytest.mark.parametrize(
    ("variables", "repo", "message"),
    [
        ({}, "s3://tiltyard/nothing", "no files directly under"),
        ({}, "s3://no-such-bucket/model", "NoSuchBucket"),
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "s3://tiltyard/model", "SignatureDoesNotMatch"),
        ({"AWS_SECRET_ACCESS_KEY": "", "AWS_ACCESS_KEY_ID": ""}, "s3://tiltyard/model", "no credentials"),
        ({"AWS_ENDPOINT_URL": "minio:9000"}, "s3://tiltyard/model", "Check AWS_ENDPOINT_URL"),
    ],
)
def test_a_wrong_s3_url_or_credential_is_explained_and_not_retried(
    s3, monkeypatch, tmp_path, variables, repo, message
):
    for name, value in (variables | {"HOME": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(Fault, match=message) as fault:
        resolve(repo, None, None)
    assert not fault.value.transient


def test_a_busy_server_is_an_outage_and_never_a_missing_artifact(s3, monkeypatch):
    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda _: None)
    with serving(lambda _: (503, b"<Error><Code>SlowDown</Code></Error>", {})) as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        with pytest.raises(Outage, match="SlowDown"):
            open_artifact_store(s3.url).find("key")
