import os

import pytest

from tiltyard.artifacts.cache import Cache
from tiltyard.errors import Fault


def get(cache, name, pin=False):
    return cache.get(name, 100, lambda folder: (folder / "weights").write_bytes(b"x" * 100), pin)


def names(cache):
    return sorted(path.name for path in cache.root.glob("models/*"))


def test_the_least_recently_used_entry_is_evicted(tmp_path):
    cache = Cache(tmp_path, 300)
    for age, name in enumerate("abc"):
        os.utime(get(cache, name), (age, age))
    get(cache, "a")
    get(cache, "d")
    assert names(cache) == ["a", "c", "d"]


def test_a_pinned_entry_is_neither_evicted_nor_deleted(tmp_path):
    cache = Cache(tmp_path, 100)
    get(cache, "served", pin=True)
    get(cache, "other")
    assert names(cache) == ["other", "served"]
    cache.delete("")
    assert names(cache) == ["served"]


def test_two_processes_download_an_entry_once_and_unpin_it_when_they_exit(python):
    script = (
        "import time; from tiltyard.artifacts.cache import Cache\n"
        "def fill(folder): print('downloading'); time.sleep(1); (folder / 'weights').write_text('whole')\n"
        "print((Cache.of_this_node().get('model', 5, fill) / 'weights').read_text())"
    )
    replicas = [python("-c", script) for _ in range(2)]
    assert sorted(replica.finish().stdout for replica in replicas) == ["downloading\nwhole\n", "whole\n"]
    Cache.of_this_node().delete("model")
    assert names(Cache.of_this_node()) == []


def test_a_release_deletes_the_draft_that_a_crash_left_but_not_one_that_is_being_written(python):
    cache = Cache.of_this_node()
    script = (
        "import os; from tiltyard.artifacts.cache import Cache\n"
        "with Cache.of_this_node().draft('crashed') as draft: (draft / 'weights').touch(); os._exit(0)"
    )
    python("-c", script).finish()
    with cache.draft("busy") as busy:
        (busy / "weights").touch()
        assert len(list(cache.root.glob("drafts/*/*/weights"))) == 2
        cache.delete_drafts("another")
        assert list(cache.root.glob("drafts/*/*/weights")) == [busy / "weights"]


def test_a_full_disk_says_what_to_change_and_leaves_no_partial_entry(tmp_path):
    def fill(folder):
        (folder / "first").write_text("x")
        raise OSError(28, "No space left on device")

    with pytest.raises(Fault, match=r"No space left on device\. Lower TILTYARD_CACHE_GB"):
        (cache := Cache(tmp_path, 100)).get("model", 1, fill)
    assert names(cache) == []
