"""The client that reaches a service through its HTTP API."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

from tiltyard.api.clients.service_client import JsonObject
from tiltyard.artifacts.upload import PIECE_BYTES, Upload
from tiltyard.chat.conversation import Conversation
from tiltyard.concurrency import run_sync
from tiltyard.endpoints import connection
from tiltyard.errors import Fault, InputError
from tiltyard.files.locations import split_url
from tiltyard.progress import ProgressCounter, log_info
from tiltyard.settings.operator import Settings
from tiltyard.settings.sections import VerdictSettings
from tiltyard.submissions.ids import is_like_an_id
from tiltyard.submissions.reading import read_for_sending

if TYPE_CHECKING:
    from tiltyard.results.battles import BattlePage, BattleQuery

_TIMEOUT_SECONDS = 120
_LONG_TIMEOUT_SECONDS = 900  # For a chat reply, which the service limits itself, or to hash a large file.
_PROXY_ERRORS = {413: "takes no request as large as this", 429: "has had too many requests; try later"}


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

    def caller(self) -> JsonObject:
        return dict(self._call("/api/caller"))

    def submit(self, submission: str | Path, baseline: str | Path | None = None) -> str:
        against = None if baseline is None else self._read_baseline(baseline)
        document = read_for_sending(submission, self._upload)
        if against is None:
            return str(self._call("/api/submissions", document)["submission_id"])
        return str(self._call("/api/runs", {"submission": document, "baseline": against})["submission_id"])

    def _read_baseline(self, source: str | Path) -> JsonObject | str:
        """An id that the service has, or else a submission. A wrong id is found out before any upload."""
        if isinstance(source, str) and is_like_an_id(source):
            try:
                self.news(source, 0)
                return source
            except InputError:
                if not os.path.lexists(source):
                    raise
        return read_for_sending(source, self._upload)

    def default_baseline(self) -> str | None:
        baseline: str | None = self._call("/api/baseline")["baseline"]
        return baseline

    def set_default_baseline(self, submission_id: str | None) -> None:
        self._call("/api/baseline", {"baseline": submission_id})

    def _upload(self, folder: Path) -> str:
        upload = Upload.of(folder)
        accepted = self._call("/api/uploads", upload.model_dump())
        if missing := accepted["missing"]:
            size = sum(upload.files[name].size - offset for name, offset in missing.items())
            log_info(f"Uploading {size / 1e6:,.0f} MB of {folder}. If it is cut off, submit again to go on.")
        progress = ProgressCounter("Files", len(missing), log_info)
        for name, offset in missing.items():
            route = f"/api/uploads/{accepted['upload_id']}/{quote(name, safe='')}"
            with (folder / name).open("rb") as file:
                while offset < upload.files[name].size:
                    file.seek(offset)
                    if not (piece := file.read(PIECE_BYTES)):
                        raise InputError(f"{folder / name} changed while it was being sent. Submit again.")
                    offset = self._call(f"{route}?offset={offset}", piece, _LONG_TIMEOUT_SECONDS)["offset"]
            progress.step()
        return str(accepted["repo"])

    def records(self) -> list[JsonObject]:
        return list(self._call("/api/submissions"))

    def record(self, submission_id: str) -> JsonObject:
        record = self._call(f"/models/{_path_segment(submission_id)}")
        return {field: value for field, value in record.items() if field != "logs"}

    def news(self, submission_id: str, after: int) -> JsonObject:
        return dict(self._call(f"/api/submissions/{_path_segment(submission_id)}/news?after={after}"))

    def chat(self, submission_id: str, conversation: Conversation) -> JsonObject:
        path = f"/models/{_path_segment(submission_id)}/chat"
        return dict(self._call(path, conversation.model_dump(), _LONG_TIMEOUT_SECONDS))

    def chat_endpoint(self, submission_id: str, seconds: float) -> tuple[str, str]:
        return f"{self._url}/models/{_path_segment(submission_id)}/chat", self._key

    def request_action(self, action: str, submission_id: str) -> dict[str, str]:
        return dict(self._call(f"/models/{_path_segment(submission_id)}/{action}"))

    def leaderboard(self, judge: str | None, control_length: bool) -> list[JsonObject]:
        return list(self._call(f"/api/ranking?{_query_string(judge=judge, control_length=control_length)}"))

    def battles(self, query: "BattleQuery") -> "BattlePage":
        from tiltyard.results.battles import BattlePage  # It imports the store.

        return BattlePage.model_validate(self._call(f"/api/battles?{_query_string(**query.model_dump())}"))

    def compare(
        self, candidate: str, baseline: str | None, judge: str | None, settings: Settings
    ) -> JsonObject:
        overrides = settings.model_dump(include=set(VerdictSettings.model_fields), exclude_unset=True)
        query = _query_string(candidate=candidate, baseline=baseline, judge=judge, **overrides)
        return dict(self._call(f"/api/verdict?{query}"))

    def _call(self, path: str, body: object = None, seconds: float = _TIMEOUT_SECONDS) -> Any:
        # ALL_PROXY often names a SOCKS proxy, which cannot be used, and must not lock the user out.
        proxy = connection.proxy_for(self._url, use_all_proxy=False)
        return call_service(self._url, path, self._key, body, seconds, proxy)


def call_service(
    url: str, path: str, key: str, body: object, seconds: float, proxy: str | None = None
) -> Any:
    """The JSON from a GET, or a POST of `body`. A refusal raises InputError, and any other failure Fault."""

    async def request() -> connection.HttpResponse:
        async with connection.open_session(seconds, proxy) as session:
            return await connection.send(session, url + path, body, key)

    try:
        status, content, _ = run_sync(request())
    except (*connection.CONNECTION_ERRORS, UnicodeError) as error:
        cause = connection.describe_connection_error(error, key)
        raise Fault(f"The service at {url} gave no answer: {cause}", transient=True) from None
    try:
        answer = json.loads(content)
        if status == 200:
            return answer
        message = str(answer["error"])
    except (ValueError, KeyError, TypeError):
        if status in _PROXY_ERRORS:
            raise InputError(f"A proxy in front of {url} {_PROXY_ERRORS[status]} (HTTP {status}).") from None
        # Serve's proxy answers 404 while the API starts.
        transient = status == 404 or status >= 500
        raise Fault(f"{url} answered HTTP {status}, and not as Tiltyard's service does.", transient) from None
    raise InputError(message) if status < 500 else Fault(message, transient=status != 500)


def _path_segment(submission_id: str) -> str:
    if not submission_id.strip(".") or "/" in submission_id:
        raise InputError(f'"{submission_id}" is not the id of a submission. `tiltyard list` shows them.')
    return quote(submission_id, safe="", errors="replace")


def _query_string(**values: object) -> str:
    return urlencode({name: value for name, value in values.items() if value is not None}, errors="replace")
