"""A stand-in for the Hugging Face Hub, with as much of its protocol as the real client uses here."""

import base64
import hashlib
import json
import re
from collections import defaultdict
from contextlib import contextmanager
from urllib.parse import unquote, urlsplit

import huggingface_hub.hf_api

from support.servers import serving

TOKEN = "hf_WRITES"
_NOT_FOUND = 404, {"error": "Repository not found"}, {"X-Error-Code": "RepoNotFound"}


class Hub:
    def __init__(self):
        self.repos, self.private, self.downloads, self.commits, self._blobs = {}, set(), [], [], {}
        self.takes_commits = True
        self.gated = set()  # Repos that anyone may list, but only the owner may download.
        self.tokens = defaultdict(set)  # The tokens sent for each repo, with None for no token.
        self.revoked = set()
        self.limited = {}  # A request whose path contains a key gets a 429, with that key's headers.
        self.xet_status = None  # If set, weights are in a Xet storage that answers with this status.

    def add(self, repo, folder):
        self.repos[repo] = {path.name: path.read_bytes() for path in folder.iterdir()}
        return repo

    def _commit_of(self, repo):
        return hashlib.sha1(repr(sorted(self.repos[repo].items())).encode()).hexdigest()

    def __call__(self, request):
        path = unquote(urlsplit(request.path).path)
        is_owner = request.headers["Authorization"] == f"Bearer {TOKEN}"
        token = request.headers.get("Authorization", "").removeprefix("Bearer ") or None
        if token in self.revoked:
            return 401, {}, {"X-Error-Message": "Invalid credentials in Authorization header"}
        if limit := next((headers for part, headers in self.limited.items() if part in path), None):
            return 429, {"error": "Too many requests"}, limit
        if path == "/xet-token":
            access = {"X-Xet-Access-Token": "xet", "X-Xet-Token-Expiration": 2**32}
            return 200, {}, access | {"X-Xet-Cas-Url": f"{self.url}/xet"}
        if path.startswith("/xet/"):
            return self.xet_status, {}, {}
        if path.startswith("/lfs/"):
            self._blobs[hashlib.sha256(request.body).hexdigest()] = request.body
            return 200, {}, {}
        if not is_owner and (request.command == "POST" or "whoami" in path):
            return 401, {"error": "Invalid credentials"}, {}
        if path == "/api/whoami-v2":
            return 200, {"name": "ann", "orgs": [{"name": "acme"}]}, {}
        if path == "/api/validate-yaml":
            return 200, {}, {}
        if path == "/api/repos/create":
            return self._create(json.loads(request.body))
        if not (found := re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+?)(?:\.git)?(?:/(\w+)/(.*))?", path)):
            return _NOT_FOUND
        repo, verb, rest = found.groups()
        self.tokens[repo].add(token)
        if repo in self.gated and verb == "resolve" and not is_owner:
            return 403 if token else 401, {"error": "Access is restricted"}, {"X-Error-Code": "GatedRepo"}
        if repo not in self.repos or (repo in self.private and not is_owner):
            return _NOT_FOUND
        return getattr(self, f"_{verb or 'revision'}")(repo, rest, request)

    def _create(self, body):
        repo = f"{body['organization']}/{body['name']}"
        self.repos[repo] = {}
        if body.get("private") or body.get("visibility") == "private":
            self.private.add(repo)
        return 200, {"url": f"{self.url}/{repo}"}, {}

    def _revision(self, repo, *_):
        files = [{"rfilename": name} for name in self.repos[repo]]
        return (
            200,
            {"id": repo, "sha": self._commit_of(repo), "private": repo in self.private, "siblings": files},
            {},
        )

    def _resolve(self, repo, rest, request):
        name = rest.partition("/")[2]
        if (content := self.repos[repo].get(name)) is None:
            return 404, {}, {"X-Error-Code": "EntryNotFound"}
        if request.command == "GET":
            self.downloads.append(f"{repo}/{name}")
        headers = {"X-Repo-Commit": self._commit_of(repo), "ETag": hashlib.sha256(content).hexdigest()}
        if self.xet_status and name.endswith(".safetensors"):
            headers |= {"X-Xet-Hash": headers["ETag"], "X-Xet-Refresh-Route": f"{self.url}/xet-token"}
        return 200, content, headers

    def _preupload(self, repo, _, request):
        names = [file["path"] for file in json.loads(request.body)["files"]]
        modes = {name: "lfs" if name.endswith(".safetensors") else "regular" for name in names}
        return (
            200,
            {"files": [{"path": n, "uploadMode": m, "shouldIgnore": False} for n, m in modes.items()]},
            {},
        )

    def _info(self, repo, _, request):
        objects = json.loads(request.body)["objects"]
        upload = [
            blob | {"actions": {"upload": {"href": f"{self.url}/lfs/{blob['oid']}"}}} for blob in objects
        ]
        return 200, {"objects": upload}, {}

    def _commit(self, repo, _, request):
        if not self.takes_commits:
            return 403, {"error": "Private storage limit reached"}, {}
        files = self.repos[repo]
        for line in map(json.loads, request.body.splitlines()):
            kind, value = line["key"], line["value"]
            if kind == "deletedFile":
                del files[value["path"]]
            elif kind != "header":
                is_large = kind == "lfsFile"
                files[value["path"]] = (
                    self._blobs[value["oid"]] if is_large else base64.b64decode(value["content"])
                )
        self.commits.append(repo)
        commit = self._commit_of(repo)
        return 200, {"commitUrl": f"{self.url}/{repo}/commit/{commit}", "commitOid": commit}, {}


@contextmanager
def stand_in_hub(monkeypatch, cache):
    """Points this process's Hub client at a stand-in. Its `env` points another process at it."""
    hub, constants = Hub(), huggingface_hub.constants
    with serving(hub) as hub.url:
        hub.env = {
            "HF_ENDPOINT": hub.url,
            "HF_HOME": str(cache),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_XET": "1",
        }
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", hub.url)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        for name, value in {
            "ENDPOINT": hub.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": hub.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(cache),
            "HF_TOKEN_PATH": str(cache / "token"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_XET": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        yield hub
