"""Parses a model's location: a folder, a repo on the Hub, an S3 prefix or an endpoint's URL."""

import os
import re
from pathlib import Path
from typing import Annotated
from urllib.parse import SplitResult, unquote, urlsplit

from pydantic import AfterValidator

from tiltyard.errors import InputError
from tiltyard.schema.fields import Name
from tiltyard.schema.hints import displayed, without_secrets

_HUB_REPO = re.compile(r"(?!.*(--|\.\.))(\w([\w.-]{0,94}\w)?/)?\w([\w.-]{0,94}\w)?", re.ASCII)
_HUB_URL = re.compile(r"(?:(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co/|hf://)([^?#]*)", re.IGNORECASE)
_HUB_PAGE = re.compile(
    r"""(?:models/)? (?P<repo> [^/@]+ (?:/[^/@]+)?? ) (?:
        (?: @ | /(?:tree|commits?)/ ) (?P<revision> refs/pr/\d+ | [^/]+ )
        | /(?:blob|resolve|raw)/ (?P<revision_of_file> refs/pr/\d+ | [^/]+ ) /[^/]+
        | /discussions (?:/\d+)?
    )?""",
    re.VERBOSE,
)
_NOT_MODELS = ("datasets", "spaces", "collections", "papers")
_VERSION_QUERY = re.compile(r"(api[-_])?version=[\w.-]{1,24}", re.ASCII)  # Another query may hold a key.
_BUCKET = re.compile(r"\w[\w.-]{1,253}\w", re.ASCII)


def is_hub_repo(name: str) -> bool:
    return _HUB_REPO.fullmatch(name) is not None


def is_hub_url(name: str) -> bool:
    return _HUB_URL.match(name) is not None


def from_hub_url(text: str, field: str) -> tuple[str, str | None]:
    """The repo and any revision in the URL of a Hub page. Any other text is returned as the repo."""
    if not (url := _HUB_URL.match(text)):
        return text, None
    if page := _HUB_PAGE.fullmatch(url[1].strip("/")):
        repo, revision = page["repo"].removesuffix(".git"), page["revision"] or page["revision_of_file"]
        revision = revision and unquote(revision)
        is_revision = not revision or (revision.isprintable() and not re.search(r"^/|\.\.| ", revision))
        if is_hub_repo(repo) and repo.partition("/")[0] not in _NOT_MODELS and is_revision:
            return repo, revision
    raise InputError(
        f"{field} is {displayed(text)}; it must be a model's own address, such as "
        "https://huggingface.co/ORG/MODEL or the same with /tree/REVISION, and not a folder in it."
    )


def hub_repo_of(text: str, field: str) -> str:
    """The repo in a name or a Hub URL, for a model that is always taken from its main branch."""
    repo, revision = from_hub_url(text, field)
    if revision not in (None, "main"):
        raise InputError(f"{field} names the revision {revision}, but only model_repo can have one.")
    return repo


def is_s3(name: str) -> bool:
    return name.startswith("s3://")


def s3_prefix(text: str) -> str:
    """The prefix without a trailing slash. Dots are refused, as a server may resolve `..` in a key."""
    bucket, *parts = text.removeprefix("s3://").rstrip("/").split("/")
    if not is_s3(text) or not _BUCKET.fullmatch(bucket) or {"", ".", ".."} & set(parts):
        raise ValueError("it must be a prefix such as s3://bucket/models/my-model")
    return text.rstrip("/")


def last_part(repo: str) -> str:
    """The last name in a folder's path or an S3 prefix. A Hub repo is returned whole."""
    return Path(repo).name if Path(repo).is_absolute() or is_s3(repo) else repo


def find_folder(name: str, base: Path) -> str | None:
    """The folder's absolute path, searched for under `base` and then under the working folder."""
    for start in (base, Path()):
        folder = start / os.path.expanduser(name)  # noqa: PTH111 - pathlib raises on an unknown user.
        if os.path.isdir(folder):  # noqa: PTH112 - pathlib raises on a name that is too long.
            return str(folder.resolve())
    return None


def locate(repo: str, base: Path, field: str) -> str:
    """The model's location: an S3 prefix or an existing folder, or else a repo on the Hub."""
    if is_hub_url(repo):
        return hub_repo_of(repo, field)
    if is_s3(repo):
        try:
            return s3_prefix(repo)
        except ValueError as error:
            raise InputError(f"{field} is {displayed(repo)}; {error}.") from None
    if folder := find_folder(repo, base):
        return folder
    if not is_hub_repo(repo):
        raise InputError(
            f'{field} is "{without_secrets(repo)}"; it must be a folder that exists, an s3:// prefix, '
            "or a repo on the Hugging Face Hub such as HuggingFaceTB/SmolLM2-135M-Instruct."
        )
    return repo


def split_url(url: str, example: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and " " not in url
    except ValueError:
        usable = False
    if not usable:
        raise ValueError(f"it must be a URL such as {example}")
    return parts


def _base_url(url: str) -> str:
    parts = split_url(url, "https://llm.example.com/v1")
    if "@" in parts.netloc or (parts.query and not _VERSION_QUERY.fullmatch(parts.query)):
        raise ValueError("it is shown in records, so it must hold no password, and no query but api-version")
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    return f"{parts.scheme}://{parts.netloc}{path}?{parts.query}".removesuffix("?")


S3Prefix = Annotated[Name, AfterValidator(s3_prefix)]
BaseUrl = Annotated[Name, AfterValidator(_base_url)]
