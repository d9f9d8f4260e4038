"""Pushing an artifact to the user's repo on the Hugging Face Hub, and reusing one that was pushed."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub.errors import HfHubHTTPError, RepositoryNotFoundError

from tiltyard.artifacts.artifact_store import ArtifactStore
from tiltyard.artifacts.hub_errors import hub_errors, is_transient_status, retry_on_rate_limit
from tiltyard.artifacts.manifest import MANIFEST, QUALITY_FILE, Manifest, sha256
from tiltyard.errors import Fault

_FILES_OF_A_NEW_REPO = {".gitattributes", "README.md"}


@dataclass(frozen=True)
class HubRepo:
    """The state of the repo that an artifact is pushed to."""

    repo: str
    token: str | None
    is_public: bool
    commit: str | None = None  # None if there is no such repo yet.
    files: tuple[str, ...] = ()
    manifest: Manifest | None = None

    def read(self, name: str) -> Path:
        with hub_errors(self.repo, self.commit):
            return Path(hub.hf_hub_download(self.repo, name, revision=self.commit, token=self.token))

    def download(self, artifacts: ArtifactStore, owner: str) -> bool:
        """Copies the pushed artifact into `artifacts`. Returns False if a file has changed since the push."""
        assert self.manifest
        if not all(name in self.files for name in self.manifest.files):
            return False
        paths = {name: self.read(name) for name in self.manifest.files}
        if any(sha256(path) != self.manifest.files[name].sha256 for name, path in paths.items()):
            return False
        with artifacts.create(self.manifest.key, self.manifest.made_from, owner) as draft:
            for name, path in paths.items():
                shutil.copyfile(path, draft / name)
        return True

    def push(self, files: dict[str, Path | bytes], message: str) -> None:
        """Pushes the files in one commit, so that the repo never holds half of a checkpoint."""
        pushed_before = {*self.manifest.files, QUALITY_FILE} if self.manifest else set()
        outdated = pushed_before.intersection(self.files).difference(files)
        changes: list[hub.CommitOperation] = [hub.CommitOperationDelete(name) for name in sorted(outdated)]
        changes += [hub.CommitOperationAdd(name, content) for name, content in files.items()]
        with _push_errors(self.repo):
            if self.commit is None:
                retry_on_rate_limit(hub.create_repo)(self.repo, private=not self.is_public, token=self.token)
            retry_on_rate_limit(hub.create_commit)(
                self.repo, changes, commit_message=message, token=self.token, parent_commit=self.commit
            )


def inspect_hub_repo(repo: str, token: str | None, may_be_public: bool) -> HubRepo:
    """The repo's current state. Raises a Fault, before any work is done, if it must not be written."""
    owner = repo.partition("/")[0]
    if hub.is_offline_mode():
        raise Fault(f"{repo} cannot be pushed while HF_HUB_OFFLINE is set.")
    if not (token or hub.get_token()):
        raise Fault(f"Pushing {repo} takes a token with write access. Run `hf auth login`, or set HF_TOKEN.")
    with _push_errors(repo):
        user = retry_on_rate_limit(hub.whoami)(token=token)
        owners = [user["name"], *(organization["name"] for organization in user.get("orgs", []))]
        if owner.lower() not in map(str.lower, owners):
            raise Fault(
                f"The token belongs to {user['name']}, who can push to {', '.join(owners)}, but not {owner}."
            )
        if user.get("auth", {}).get("accessToken", {}).get("role") == "read":
            raise Fault(f"The token of {user['name']} can only read. Use one with write access.")
        try:
            info = retry_on_rate_limit(hub.model_info)(repo, token=token, timeout=60)
        except RepositoryNotFoundError:
            return HubRepo(repo, token, may_be_public)
    if not (info.private or may_be_public):
        raise Fault(f"{repo} exists and is public. Make it private, or pass --public.")
    files = tuple(file.rfilename for file in info.siblings or [])
    found = HubRepo(repo, token, not info.private, info.sha, files)
    if set(files) <= _FILES_OF_A_NEW_REPO:
        return found
    if MANIFEST in files and (manifest := Manifest.parse(found.read(MANIFEST).read_bytes(), repo)):
        return replace(found, manifest=manifest)
    raise Fault(f"{repo} holds files that Tiltyard did not push. Rename it, or push elsewhere.")


@contextmanager
def _push_errors(repo: str) -> Iterator[None]:
    with hub_errors(repo, None):
        try:
            yield
        except HfHubHTTPError as error:
            status = error.response.status_code
            if is_transient_status(status) or status == 401:
                raise
            advice = " The token needs write access to it." if status == 403 else ""
            reason = f": {error.server_message.rstrip('.')}" if error.server_message else ""
            raise Fault(f"The Hub refused {repo} (HTTP {status}){reason}.{advice}") from None
