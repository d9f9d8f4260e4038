"""The operations, for Python. Each imports what it needs when called, so that `--help` stays quick."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tiltyard.store.store import Store

AnyPath = str | Path


def check(submission: AnyPath, *, config: AnyPath | None = None) -> dict[str, Any]:
    """The submission with its defaults filled in. Needs no network and no Ray."""
    from tiltyard.settings import read_settings
    from tiltyard.submissions.files import read_submission

    return read_submission(submission, read_settings(_path(config))).model_dump(mode="json")


def prompt(
    submission: AnyPath, conversation: AnyPath | Mapping[str, Any], *, config: AnyPath | None = None
) -> dict[str, Any]:
    """The exact text that the model would get, as `model_input`, with `input_tokens` and `input_cut`."""
    from tiltyard.chat.conversation import Conversation
    from tiltyard.chat.files import read_conversation
    from tiltyard.quantization.preflight import model_input
    from tiltyard.reading.fields import parse
    from tiltyard.settings import read_settings
    from tiltyard.submissions.files import read_submission

    checked = read_submission(submission, read_settings(_path(config)))
    if isinstance(conversation, Mapping):
        request = parse(Conversation, dict(conversation), "The conversation")
    else:
        request = read_conversation(Path(conversation))
    found = model_input(checked, request)
    return {"model_input": found.text, "input_tokens": len(found.token_ids), "input_cut": found.was_cut}


def run(
    submissions: AnyPath | Sequence[AnyPath],
    *,
    out: AnyPath | None = None,
    conversations: AnyPath | None = None,
    config: AnyPath | None = None,
) -> list[dict[str, Any]]:
    """Takes each submission through its life, and returns the records. A failure is in its record."""
    from tiltyard.lifecycle.run import Run
    from tiltyard.web.report import write_results

    listed = [submissions] if isinstance(submissions, str | Path) else submissions
    queued = Run.queue(listed, _path(conversations), _path(config), _path(out))
    queued.see_through(lambda activity, entries: None)
    records = write_results(queued.store, queued.ids, queued.out)
    if queued.interrupted:
        raise KeyboardInterrupt
    return records


def list_submissions() -> list[dict[str, Any]]:
    """Every record, oldest first."""
    from tiltyard.lifecycle.record import record

    return [record(entry) for entry in _store().all()]


def show(submission_id: str) -> dict[str, Any]:
    """One record."""
    from tiltyard.lifecycle.record import record

    return record(_store().get(submission_id))


def logs(submission_id: str) -> list[dict[str, str]]:
    """A submission's log: `timestamp`, `level` and `entry` for each line."""
    from tiltyard.lifecycle.record import log_entry

    store = _store()
    return [log_entry(line) for line in store.log_lines([store.get(submission_id).id])]


def export(submission_id: str, out: AnyPath) -> Path:
    """Copies the weights that were measured, and the settings to serve them with, into a new folder."""
    from tiltyard.artifacts.local import LocalArtifacts
    from tiltyard.lifecycle.export import export
    from tiltyard.settings import home

    folder = Path(out).expanduser().absolute()
    export(_store().get(submission_id), LocalArtifacts(home() / "artifacts"), folder)
    return folder


def _store() -> "Store":
    from tiltyard.settings import home
    from tiltyard.store.store import Store

    return Store(home())


def _path(given: AnyPath | None) -> Path | None:
    return None if given is None else Path(given).expanduser()
