"""Where a checkpoint comes from: a folder of the user's, a commit on the Hugging Face Hub, or S3."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Literal

import huggingface_hub as hub  # It imports its own modules lazily.
from pydantic import Field

from tiltyard.artifacts.bucket import Bucket
from tiltyard.artifacts.cache import Cache
from tiltyard.artifacts.checkpoint_files import (
    ADAPTER_CONFIG,
    ADAPTER_WEIGHTS,
    MissingShard,
    choose_files,
    files_in,
)
from tiltyard.artifacts.hub_errors import hub_errors, retry_on_rate_limit
from tiltyard.artifacts.manifest import sha256
from tiltyard.errors import Fault
from tiltyard.files.locations import is_hub_repo, is_s3
from tiltyard.schema.models import Frozen

SOURCE_CACHE_PREFIX = "source-"  # The prefix of a source's entry in a node's cache.

# As the Hub's client takes it: None is this machine's login, if it has one, and False is no token at all.
Token = str | Literal[False] | None


class Source(Frozen):
    """A checkpoint, pinned to its content."""

    repo: str
    version: str  # The commit, or a hash of a folder's files or of a prefix's ETags.
    description: tuple[str, ...]  # The config and the tokenizer.
    weights: tuple[str, ...]
    base: "Source | None" = Field(default=None, exclude_if=lambda base: base is None)  # For an adapter.

    @property
    def files(self) -> tuple[str, ...]:
        return self.description + self.weights

    @property
    def is_adapter(self) -> bool:
        return ADAPTER_CONFIG in self.description

    @property
    def layers(self) -> "tuple[Source, ...]":
        """The checkpoints to fetch: an adapter's base first, then this source."""
        return (self.base, self) if self.base else (self,)

    @property
    def is_folder(self) -> bool:
        return Path(self.repo).is_absolute()

    @property
    def is_on_hub(self) -> bool:
        return is_hub_repo(self.repo)

    @property
    def has_safetensors(self) -> bool:
        return any(name.endswith(".safetensors") for name in self.weights)


def token_for(repo: str, token: str | None, hub_login: bool) -> Token:
    """The token to read the repo with. Without `hub_login`, this machine's login and cache grant nothing."""
    if hub_login:
        return token
    if hub.is_offline_mode() and is_hub_repo(repo):
        raise Fault(
            f"The server has HF_HUB_OFFLINE set, so the Hub cannot say whether you may read {repo}. "
            "Upload its folder, or ask the operator to set api_hub_login."
        )
    return token or False


def token_for_worker(token: Token) -> Token:
    """The token for a worker, which has no login: None is replaced by this machine's token."""
    from huggingface_hub.utils import get_token_to_send  # type: ignore[attr-defined]

    return get_token_to_send(None) if token is None else token


def resolve(repo: str, revision: str | None, token: Token) -> Source:
    """Pins a source, and proves that this token may read it. Downloads no weights."""
    if (folder := Path(repo)).is_absolute():
        if not folder.is_dir():
            raise Fault(f"The folder {repo} does not exist.")
        try:
            description, weights = choose_files(repo, files_in(folder), lambda n: (folder / n).read_bytes())
            version = _content_hash(folder, description + weights)
        except OSError as error:
            raise Fault(f"{error.filename or repo} cannot be read: {error.strerror}.") from None
    elif is_s3(repo):
        bucket = Bucket(repo)
        if not (objects := bucket.list(only_top=True)):
            raise Fault(f"There are no files directly under {repo}/.")
        description, weights = choose_files(repo, list(objects), lambda name: bucket.read(name) or b"")
        version = _hash_of({name: objects[name] for name in description + weights})
    else:
        return at_commit(repo, *_list_commit(repo, revision, token), token)
    return Source(repo=repo, version=version, description=description, weights=weights)


def at_commit(repo: str, commit: str, names: list[str], token: Token) -> Source:
    """The source at a Hub commit with these file names. Only a shard index is downloaded."""
    try:
        description, weights = choose_files(
            repo, names, lambda name: (_download(repo, commit, [name], token) / name).read_bytes()
        )
    except MissingShard:
        if hub.is_offline_mode():
            raise _not_cached(repo) from None
        raise
    return Source(repo=repo, version=commit, description=description, weights=weights)


def describe_checkpoint(repo: str, revision: str | None = None, token: Token = None) -> tuple[Source, Path]:
    """Pins a whole model that has weights. Returns it, and a folder with its config and tokenizer."""
    source = resolve(repo, revision, token)
    if source.is_adapter:
        raise Fault(f"{repo} is an adapter. Merge it into its base first: `tiltyard quantize --scheme none`.")
    require_weights(source)
    return source, fetch_description(source, token)


def require_weights(source: Source) -> None:
    if source.weights:
        return
    if hub.is_offline_mode() and source.is_on_hub:
        raise _not_cached(source.repo)
    if source.is_adapter:
        raise Fault(f"{source.repo} has no weights: no {' or '.join(ADAPTER_WEIGHTS)}.")
    raise Fault(
        f"{source.repo} has no weights: no model.safetensors or pytorch_model.bin, whole or in shards."
    )


def fetch_description(source: Source, token: Token) -> Path:
    """A folder that holds at least the config and the tokenizer."""
    if is_s3(source.repo):
        return _from_s3(source, source.repo, with_weights=False)
    if source.is_folder:
        return Path(source.repo)
    return _download(source.repo, source.version, source.description, token)


def fetch(source: Source, token: Token, copy: str | None = None) -> Path:
    """A folder that holds the whole checkpoint. `copy` is the prefix at which another node shared it."""
    if copy or is_s3(source.repo):
        return _from_s3(source, copy or source.repo, with_weights=True)
    if not source.is_folder:
        return _download(source.repo, source.version, source.files, token)
    if _content_hash(Path(source.repo), source.files) != source.version:
        raise _changed(source)
    return Path(source.repo)


def download_folder(source: Source) -> Path:
    from huggingface_hub import constants

    return Cache.of_this_node().root if is_s3(source.repo) else Path(constants.HF_HUB_CACHE)


def weights_size(source: Source, token: Token) -> tuple[int, int]:
    """The size of the source's weights in bytes, and how many of those bytes have yet to be downloaded."""
    if is_s3(source.repo):
        objects = Bucket(source.repo).list(only_top=True)
        total = sum(objects[name].size for name in source.weights if name in objects)
        return total, total

    def size(name: str) -> tuple[int, bool]:
        if source.is_folder:
            return Path(source.repo, name).stat().st_size, True
        if isinstance(cached := hub.try_to_load_from_cache(source.repo, name, revision=source.version), str):
            return Path(cached).stat().st_size, True
        url = hub.hf_hub_url(source.repo, name, revision=source.version)
        return retry_on_rate_limit(hub.get_hf_file_metadata)(url, token=token).size or 0, False

    with hub_errors(source.repo, source.version), ThreadPoolExecutor(max_workers=8) as pool:
        sizes = list(pool.map(size, source.weights))
    return sum(size for size, _ in sizes), sum(size for size, is_local in sizes if not is_local)


def _content_hash(folder: Path, names: Iterable[str]) -> str:
    return _hash_of({name: sha256(folder / name) for name in names})


def _hash_of(files: Mapping[str, object]) -> str:
    return hashlib.sha256(json.dumps(files).encode()).hexdigest()


def _changed(source: Source) -> Fault:
    return Fault(f"The files in {source.repo} changed after they were checked. Submit the model again.")


def _not_cached(repo: str) -> Fault:
    return Fault(f"The weights of {repo} are not in the local cache, and HF_HUB_OFFLINE is set.")


def _from_s3(source: Source, prefix: str, with_weights: bool) -> Path:
    bucket, all_files = Bucket(prefix), source.files
    names, objects = all_files if with_weights else source.description, bucket.list(only_top=True)
    if not objects.keys() >= set(all_files):
        raise _changed(source)

    def fill(folder: Path) -> None:
        bucket.download("", names, folder)
        if source.is_folder:
            version = _content_hash(folder, all_files)
        else:
            current = bucket.list(only_top=True)
            version = _hash_of({name: current.get(name) for name in all_files})
        if version != source.version:
            raise _changed(source)

    entry = f"{SOURCE_CACHE_PREFIX if with_weights else 'description-'}{source.version[:24]}"
    return Cache.of_this_node().get(entry, sum(objects[name].size for name in names), fill, pin=with_weights)


def _list_commit(repo: str, revision: str | None, token: Token) -> tuple[str, list[str]]:
    from huggingface_hub.errors import HfHubHTTPError

    model_info = retry_on_rate_limit(hub.model_info)
    file_metadata = retry_on_rate_limit(hub.get_hf_file_metadata)
    with hub_errors(repo, revision):
        if hub.is_offline_mode():
            is_adapter = isinstance(hub.try_to_load_from_cache(repo, ADAPTER_CONFIG, revision=revision), str)
            config = ADAPTER_CONFIG if is_adapter else "config.json"
            snapshot = Path(hub.hf_hub_download(repo, config, revision=revision)).parent
            return snapshot.name, files_in(snapshot)
        info = model_info(repo, revision=revision, token=token, timeout=60)
        names = [file.rfilename for file in info.siblings or []]
        for config in [name for name in ("config.json", ADAPTER_CONFIG) if name in names][:1]:
            # Anyone may list a gated repo, and a download would be answered from the cache.
            file_metadata(hub.hf_hub_url(repo, config, revision=info.sha), token=token)
            # Asking by name is what lets the cache resolve that name when it is offline.
            cached = Path(hub.hf_hub_download(repo, config, revision=revision, token=token)).parent.name
            if cached != info.sha:
                # A push came in between, or a mirror's listing lags. Pin the commit that is served, which the
                # name will mean offline. Ask the Hub for it: `cached` is stale if the download got no answer.
                by_name = hub.hf_hub_url(repo, config, revision=revision)
                with suppress(HfHubHTTPError):
                    served = file_metadata(by_name, token=token).commit_hash
                    info = model_info(repo, revision=served, token=token, timeout=60)
        return str(info.sha), [file.rfilename for file in info.siblings or []]


def _download(repo: str, commit: str, names: Iterable[str], token: Token) -> Path:
    def download(name: str) -> str:
        return hub.hf_hub_download(repo, name, revision=commit, token=token)

    with hub_errors(repo, commit), ThreadPoolExecutor(max_workers=8) as pool:
        paths = list(pool.map(download, names))
    return Path(paths[0]).parent
