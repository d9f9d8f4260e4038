"""Artifacts in S3, with a copy in the cache of each node that has used them.

    PREFIX/manifests/KEY.json
    PREFIX/files/OWNER/KEY/...

Each owner uploads under its own prefix and the first manifest wins, so concurrent writers never mix files.
"""

import hashlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tiltyard.artifacts.bucket import Bucket
from tiltyard.artifacts.cache import Cache
from tiltyard.artifacts.manifest import Manifest, NewerFormat, Provenance, sha256, store_of
from tiltyard.artifacts.sources import SOURCE_CACHE_PREFIX, Source, fetch
from tiltyard.errors import Fault
from tiltyard.progress import log_info

# Calls a function with one argument on every node.
OnEveryNode = Callable[[Callable[[str], None], str], object]


def on_this_node(function: Callable[[str], None], argument: str) -> None:
    function(argument)


class S3ArtifactStore:
    def __init__(self, location: str, on_every_node: OnEveryNode = on_this_node) -> None:
        self._bucket, self._on_every_node = Bucket(location), on_every_node
        self.location = self._bucket.url

    @property
    def root(self) -> Path:
        return Cache.of_this_node().root

    def check(self) -> None:
        self._bucket.read(_manifest_name("none"))
        self._bucket.list(only_top=True)

    def folder(self, key: str) -> Path:
        manifest = self.require(key)
        fill = partial(self._download, manifest)
        return Cache.of_this_node().get(_cache_entry(manifest), manifest.size_bytes, fill)

    def find(self, key: str) -> Manifest | None:
        if manifest := self._manifest(key):
            under = _files_prefix(manifest.made_by, key)
            sizes = {name.removeprefix(under): info.size for name, info in self._bucket.list(under).items()}
            if all(sizes.get(name) == file.size for name, file in manifest.files.items()):
                return manifest
        return None

    def require(self, key: str) -> Manifest:
        if manifest := self.find(key):
            return manifest
        raise Fault(f"The artifact {key} is not in {self.location}.")

    def read(self, key: str, name: str) -> bytes:
        manifest = self.require(key)
        content = self._bucket.read(_files_prefix(manifest.made_by, key) + name) or b""
        if hashlib.sha256(content).hexdigest() != manifest.files[name].sha256:
            raise self._damaged(manifest, name)
        return content

    @contextmanager
    def create(self, key: str, made_from: Provenance, owner: str) -> Iterator[Path]:
        cache = Cache.of_this_node()
        with cache.draft(owner) as scratch:
            (draft := scratch / key).mkdir()
            yield draft
            if self.find(key):
                return
            manifest = Manifest.of(draft, key, owner, made_from)
            self._bucket.upload(draft, manifest.files, _files_prefix(owner, key))
            self._publish(manifest)
            if self._manifest(key) == manifest:  # The gate, and often the replica, runs on this node.
                manifest.write(draft)
                cache.get(_cache_entry(manifest), manifest.size_bytes, draft.replace, pin=False)

    def copy(self, key: str, target: Path) -> None:
        target.mkdir(parents=True, exist_ok=True)
        self._download(self.require(key), target)

    def share(self, source: Source, owner: str) -> str | None:
        if not source.is_folder:
            return None
        under = _files_prefix(owner, source.version)  # It has no manifest, so `delete_drafts` removes it.
        self._bucket.upload(fetch(source, None), source.files, under)
        return f"{self.location}/{under}"

    def delete(self, key: str, store: str) -> None:
        """Deletes the files by their path, as the manifest may now be another store's; then the manifest."""
        try:
            manifest = self._manifest(key)
        except NewerFormat as newer:
            return log_info(newer.message)
        self._on_every_node(_delete_cached_copies, key)
        self._bucket.delete(name for name in self._bucket.list("files/") if _is_file_of(name, store, key))
        # Another store may have replaced the manifest as soon as the first file was deleted.
        if manifest and store_of(manifest.made_by) == store and self._manifest(key) == manifest:
            self._bucket.delete([_manifest_name(key)])

    def delete_drafts(self, owner: str) -> None:
        self._on_every_node(_delete_cached_drafts, owner)
        under = f"files/{owner}/"
        keys = {name: name.removeprefix(under).partition("/")[0] for name in self._bucket.list(under)}
        finished = {key for key in set(keys.values()) if self._is_finished(key, owner)}
        self._bucket.delete(name for name, key in keys.items() if key not in finished)
        self._bucket.abort_uploads(under)

    def _is_finished(self, key: str, owner: str) -> bool:
        try:
            manifest = self._manifest(key)
        except NewerFormat:
            return True  # The manifest may list this owner's files.
        return manifest is not None and manifest.made_by == owner

    def _publish(self, manifest: Manifest) -> None:
        name, earlier = _manifest_name(manifest.key), self._manifest(manifest.key)
        if earlier and earlier.made_by != manifest.made_by:
            if self.find(manifest.key):
                return
            if store_of(earlier.made_by) == store_of(manifest.made_by):
                self._bucket.delete(self._bucket.list(_files_prefix(earlier.made_by, manifest.key)))
        is_damaged = (content := self._bucket.read(name)) is not None and not self._parse(content, name)
        if earlier or is_damaged:
            self._bucket.delete([name])
        self._bucket.write_new(name, manifest.model_dump_json(indent=2).encode())

    def _manifest(self, key: str) -> Manifest | None:
        name = _manifest_name(key)
        return self._parse(self._bucket.read(name) or b"", name)

    def _parse(self, content: bytes, name: str) -> Manifest | None:
        return Manifest.parse(content, f"The artifact {self.location}/{name}")

    def _download(self, manifest: Manifest, target: Path) -> None:
        self._bucket.download(_files_prefix(manifest.made_by, manifest.key), manifest.files, target)
        with ThreadPoolExecutor(4) as pool:
            hashes = pool.map(sha256, [target / name for name in manifest.files])
            for (name, file), found in zip(manifest.files.items(), hashes, strict=True):
                if found != file.sha256:
                    raise self._damaged(manifest, name)
        manifest.write(target)

    def _damaged(self, manifest: Manifest, name: str) -> Fault:
        file = f"{self.location}/{_files_prefix(manifest.made_by, manifest.key)}{name}"
        return Fault(f"{file} is damaged. Delete it, and run again.")


def _manifest_name(key: str) -> str:
    return f"manifests/{key}.json"


def _files_prefix(owner: str, key: str) -> str:
    return f"files/{owner}/{key}/"


def _is_file_of(name: str, store: str, key: str) -> bool:
    owner = name.split("/")[1]
    return store_of(owner) == store and name.startswith(_files_prefix(owner, key))


def _cache_entry(manifest: Manifest) -> str:
    """The artifact's name in a cache, with the manifest's hash: a remade artifact may have other bytes."""
    return f"{manifest.key}-{hashlib.sha256(manifest.model_dump_json().encode()).hexdigest()[:8]}"


def _delete_cached_copies(key: str) -> None:
    Cache.of_this_node().delete(f"{key}-")


def _delete_cached_drafts(owner: str) -> None:
    cache = Cache.of_this_node()
    cache.delete_drafts(owner)
    cache.delete(SOURCE_CACHE_PREFIX)
