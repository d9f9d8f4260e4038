"""Through a service's HTTP API."""

import json
from http.client import HTTPException
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.error import HTTPError
from urllib.parse import quote, urlencode
from urllib.request import HTTPRedirectHandler, Request, build_opener

from tiltyard.artifacts.upload import PIECE_BYTES, Upload
from tiltyard.chat.conversation import Conversation
from tiltyard.errors import Fault, InputError
from tiltyard.files.locations import split_url
from tiltyard.progress import ProgressCounter, log_info
from tiltyard.settings.operator import Settings
from tiltyard.settings.sections import VerdictSettings
from tiltyard.submissions.reading import read_for_sending

if TYPE_CHECKING:
    from tiltyard.results.battles import BattlePage, BattleQuery

_SECONDS = 120
_LONG_SECONDS = 900  # For a reply, for which the service has its own limit, or to hash a large file.
_PROXY_REFUSALS = {413: "takes no request as large as this", 429: "has had too many requests; try later"}


class RemoteClient:
    def __init__(self, url: str, key: str) -> None:
        try:
            parts = split_url(url, "http://tiltyard.example.com:8000")
        except ValueError as error:
            raise InputError(f"TILTYARD_URL is not usable; {error}.") from None
        if "#" in url or not parts.path.isascii():
            raise InputError("TILTYARD_URL must be the service's own address, with no # and an ASCII path.")
        if "@" in parts.netloc or parts.query:
            raise InputError("TILTYARD_URL must hold no password and no query. The key goes in TILTYARD_KEY.")
        if not (key and key.isascii() and key.isprintable()):
            raise InputError("With TILTYARD_URL, TILTYARD_KEY must be a key from `tiltyard keys add NAME`.")
        self._url, self._key = url.rstrip("/"), key

    def caller(self) -> dict[str, Any]:
        return dict(self._call("/api/caller"))

    def submit(self, submission: str | Path) -> str:
        return str(
            self._call("/api/submissions", read_for_sending(submission, self._upload))["submission_id"]
        )

    def _upload(self, folder: Path) -> str:
        upload = Upload.of(folder)
        offered = self._call("/api/uploads", upload.model_dump())
        if missing := offered["missing"]:
            left = sum(upload.files[name].size - offset for name, offset in missing.items())
            log_info(f"Uploading {left / 1e6:,.0f} MB of {folder}. If it is cut off, submit again to go on.")
        tally = ProgressCounter("Files", len(missing), log_info)
        for name, offset in missing.items():
            route = f"/api/uploads/{offered['upload_id']}/{quote(name, safe='')}"
            with (folder / name).open("rb") as file:
                while offset < upload.files[name].size:
                    file.seek(offset)
                    if not (piece := file.read(PIECE_BYTES)):
                        raise InputError(f"{folder / name} changed while it was being sent. Submit again.")
                    answer = call(self._url, f"{route}?offset={offset}", self._key, piece, _LONG_SECONDS)
                    offset = answer["offset"]
            tally.step()
        return str(offered["repo"])

    def records(self) -> list[dict[str, Any]]:
        return list(self._call("/api/submissions"))

    def record(self, submission_id: str) -> dict[str, Any]:
        found = self._call(f"/models/{_segment(submission_id)}")
        return {field: value for field, value in found.items() if field != "logs"}

    def news(self, submission_id: str, after: int) -> dict[str, Any]:
        return dict(self._call(f"/api/submissions/{_segment(submission_id)}/news?after={after}"))

    def chat(self, submission_id: str, conversation: Conversation) -> dict[str, Any]:
        path = f"/models/{_segment(submission_id)}/chat"
        return dict(call(self._url, path, self._key, conversation.model_dump(), _LONG_SECONDS))

    def door(self, submission_id: str, seconds: float) -> tuple[str, str]:
        return f"{self._url}/models/{_segment(submission_id)}/chat", self._key

    def ask(self, action: str, submission_id: str) -> dict[str, str]:
        return dict(self._call(f"/models/{_segment(submission_id)}/{action}"))

    def leaderboard(self, judge: str | None, control_length: bool) -> list[dict[str, Any]]:
        return list(self._call(f"/api/ranking?{_query(judge=judge, control_length=control_length)}"))

    def battles(self, asked: "BattleQuery") -> "BattlePage":
        from tiltyard.results.battles import BattlePage

        return BattlePage.model_validate(self._call(f"/api/battles?{_query(**asked.model_dump())}"))

    def compare(self, candidate: str, baseline: str, judge: str | None, settings: Settings) -> dict[str, Any]:
        given = settings.model_dump(include=set(VerdictSettings.model_fields), exclude_unset=True)
        query = _query(candidate=candidate, baseline=baseline, judge=judge, **given)
        return dict(self._call(f"/api/verdict?{query}"))

    def _call(self, path: str, body: Any = None) -> Any:
        return call(self._url, path, self._key, body, _SECONDS)


class _NoRedirects(HTTPRedirectHandler):
    """urllib would take the key along to the other host."""

    def redirect_request(self, *arguments: Any, **options: Any) -> None:
        return None


def call(url: str, path: str, key: str, body: Any, seconds: float) -> Any:
    """A GET, or a POST if there is a body. A refusal is an InputError, and any other failure a Fault."""
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/octet-stream"}
    if not isinstance(body, bytes | None):
        body, headers["Content-Type"] = json.dumps(body).encode(), "application/json"
    request = Request(url + path, body, headers)
    try:
        try:
            with build_opener(_NoRedirects).open(request, timeout=seconds) as response:
                status, content = response.status, response.read()
        except HTTPError as refusal:
            status, content = refusal.code, refusal.read()
    except (OSError, HTTPException, UnicodeError) as error:
        raise Fault(f"The service at {url} gave no answer: {getattr(error, 'reason', error)}", True) from None
    try:
        answer = json.loads(content)
        if status == 200:
            return answer
        message = str(answer["error"])
    except (ValueError, KeyError, TypeError):
        if status in _PROXY_REFUSALS:
            raise InputError(
                f"A proxy in front of {url} {_PROXY_REFUSALS[status]} (HTTP {status})."
            ) from None
        # Serve's proxy answers 404 while the API starts.
        transient = status == 404 or status >= 500
        raise Fault(f"{url} answered HTTP {status}, and not as Tiltyard's service does.", transient) from None
    raise InputError(message) if status < 500 else Fault(message, transient=status != 500)


def _segment(submission_id: str) -> str:
    if not submission_id.strip(".") or "/" in submission_id:
        raise InputError(f'"{submission_id}" is not the id of a submission. `tiltyard list` shows them.')
    return quote(submission_id, safe="", errors="replace")


def _query(**values: Any) -> str:
    return urlencode({name: value for name, value in values.items() if value is not None}, errors="replace")
