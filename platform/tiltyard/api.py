"""The operations, for Python. Each imports what it needs when called, so that `--help` stays quick."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tiltyard.clients.paths import path_of, path_or_none
from tiltyard.errors import InputError
from tiltyard.narration import remark

if TYPE_CHECKING:
    from pandas import DataFrame

    from tiltyard.chat.conversation import Conversation
    from tiltyard.clients.choice import Client
    from tiltyard.lifecycle.battle_pages import Layout
    from tiltyard.store.store import Store

AnyPath = str | Path


def check(submission: AnyPath, *, config: AnyPath | None = None) -> dict[str, Any]:
    """The submission with its defaults filled in. Needs no network and no Ray."""
    from tiltyard.settings import read_settings
    from tiltyard.submissions.files import read_submission

    return read_submission(submission, read_settings(path_or_none(config))).model_dump(mode="json")


def doctor(*, config: AnyPath | None = None) -> dict[str, Any]:
    """Whether this machine is `ready` for `run`, and the `checks`: `name`, `status`, `found`, `advice`."""
    from tiltyard.checkup.report import examine

    return examine(path_or_none(config))


def prompt(
    submission: AnyPath, conversation: AnyPath | Mapping[str, Any], *, config: AnyPath | None = None
) -> dict[str, Any]:
    """The exact text that the model would get, as `model_input`, with `input_tokens` and `input_cut`."""
    from tiltyard.quantization.model import model_input
    from tiltyard.settings import read_settings
    from tiltyard.submissions.files import read_submission

    checked = read_submission(submission, read_settings(path_or_none(config)))
    found = model_input(checked, _conversation(conversation))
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
    from tiltyard.web.results import write_results

    listed = [submissions] if isinstance(submissions, str | Path) else submissions
    queued = Run.queue(listed, path_or_none(conversations), path_or_none(config), path_or_none(out))
    queued.see_through(lambda activity, entries: None)
    records = write_results(queued.store, queued.ids, queued.out).records
    queued.conclude()
    if queued.interrupted:
        raise KeyboardInterrupt
    return records


def quantize(
    model: AnyPath,
    out: AnyPath,
    *,
    scheme: str | None = None,
    conversations: AnyPath | None = None,
    push_to: str | None = None,
    public: bool = False,
    config: AnyPath | None = None,
) -> dict[str, Any]:
    """Writes a checkpoint to `out`, and returns the gate's figures, with `passed`."""
    from tiltyard.lifecycle.quantizing import quantize

    return quantize(
        model, path_of(out), scheme, path_or_none(conversations), push_to, public, path_or_none(config)
    )


def submit(submission: AnyPath, *, wait: bool = False) -> dict[str, Any]:
    """Queues a submission for the service, and returns its record. With `wait`, once it is past pending."""
    from tiltyard.clients.following import follow, line_text

    client = _client()
    submission_id = client.submit(submission)
    if wait:
        remark(f"Submitted {submission_id}. It goes on if you stop waiting.")
        for line in follow(client, submission_id, lambda news: news["status"] != "pending"):
            remark(line_text(line))
    return client.record(submission_id)


def list_submissions() -> list[dict[str, Any]]:
    """Every record, oldest first."""
    return _client().records()


def show(submission_id: str) -> dict[str, Any]:
    """One record."""
    return _client().record(submission_id)


def logs(submission_id: str) -> list[dict[str, str]]:
    """A submission's log: `timestamp`, `level` and `entry` for each line."""
    return list(_client().news(submission_id, 0)["logs"])


def ask(submission_id: str, conversation: AnyPath | Mapping[str, Any]) -> dict[str, Any]:
    """A deployed submission's reply, as `model_output`, with its `candidates` and their rewards."""
    return _client().chat(submission_id, _conversation(conversation))


def deactivate(submission_id: str) -> dict[str, str]:
    """Frees its replica, or takes it out of the queue. Returns its `submission_id` and `status`."""
    return _client().ask("deactivate", submission_id)


def redeploy(submission_id: str) -> dict[str, str]:
    """Queues an inactive or failed submission again. Returns its `submission_id` and `status`."""
    return _client().ask("redeploy", submission_id)


def teardown(submission_id: str) -> dict[str, str]:
    """Ends it for good, and drops its token. Returns its `submission_id` and `status`."""
    return _client().ask("teardown", submission_id)


def sweep(
    submission_id: str | None = None,
    *,
    url: str | None = None,
    model: str | None = None,
    api_key_env: str | None = None,
    batch_sizes: str | Sequence[int] | None = None,
    rates: str | Sequence[float] | None = None,
    arrivals: str | None = None,
    requests: int | None = None,
    latency_limit: float | None = None,
    traffic: str | None = None,
    conversations: AnyPath | None = None,
    input_tokens: int | None = None,
    output_tokens: int | None = None,
    out: AnyPath | None = None,
    config: AnyPath | None = None,
) -> dict[str, Any]:
    """Measures a submission, or the server at `url`. `latencies` has a row for each level."""
    from tiltyard.clients.sweeps import Sweep

    changes = {
        "sweep_batch_sizes": batch_sizes,
        "sweep_rates": rates,
        "sweep_arrivals": arrivals,
        "sweep_requests": requests,
        "sweep_traffic": traffic,
        "latency_limit": latency_limit,
    }
    asked = Sweep(changes, path_or_none(conversations), path_or_none(config), path_or_none(out))
    tokens = {"max_input_tokens": input_tokens, "max_output_tokens": output_tokens}
    if url and not submission_id:
        return asked.of_url(url, model, api_key_env, tokens)
    if not submission_id or any((url, model, api_key_env, *tokens.values())):
        raise InputError("Give either a submission's id, or --url with what describes that server.")
    return asked.of_submission(submission_id)


def export(submission_id: str, out: AnyPath) -> Path:
    """Copies the weights that were measured, and the settings to serve them with, into a new folder."""
    from tiltyard.artifacts.kept import open_artifacts
    from tiltyard.lifecycle.export import export
    from tiltyard.state import artifacts_location

    store, folder = _store(), path_of(out).absolute()
    export(store, store.get(submission_id), open_artifacts(artifacts_location()), folder)
    return folder


def leaderboard(*, judge: str | None = None, control_length: bool = False) -> list[dict[str, Any]]:
    """The ranking by a `judge`, or by `people`, best first. By default, by the one who judged last."""
    return _client().leaderboard(judge, control_length)


def leaderboard_frame(*, judge: str | None = None, control_length: bool = False) -> "DataFrame":
    """The leaderboard as a pandas DataFrame, with the columns of its CSV."""
    from tiltyard.clients.tables import LEADERBOARD, frame, leaderboard_rows

    return frame(LEADERBOARD, leaderboard_rows(leaderboard(judge=judge, control_length=control_length)))


def sweeps(submission_ids: str | Sequence[str] | None = None) -> list[dict[str, Any]]:
    """The stored sweeps of these submissions, or of all, with a flat row for each level."""
    from tiltyard.clients.tables import sweep_rows

    client = _client()
    records = client.records() if submission_ids is None else map(client.record, _ids(submission_ids))
    return list(sweep_rows(records))


def sweeps_frame(of: str | Sequence[str] | Mapping[str, Any] | None = None) -> "DataFrame":
    """A pandas DataFrame of what `sweep` returned, of a record, or of the stored sweeps of these ids."""
    from tiltyard.clients.tables import LEVELS, SWEEPS, frame, level_rows, sweep_rows

    if not isinstance(of, Mapping):
        return frame(SWEEPS, sweeps(of))
    is_record = "submission_id" in of
    return frame(SWEEPS, sweep_rows([dict(of)])) if is_record else frame(LEVELS, level_rows(of))


def battles(
    submission_id: str | None = None,
    *,
    judge: str | None = None,
    conversations: AnyPath | None = None,
    text: bool = False,
) -> Iterator[dict[str, Any]]:
    """The battles before one `judge`, or `people`, on one set of `conversations`, a page at a time."""
    return _battles("text" if text else "figures", submission_id, judge, conversations)


def battles_frame(
    submission_id: str | None = None,
    *,
    judge: str | None = None,
    conversations: AnyPath | None = None,
    text: bool = False,
) -> "DataFrame":
    """Those battles as a pandas DataFrame."""
    from tiltyard.clients.tables import BATTLES, BATTLES_WITH_TEXT, frame

    rows = battles(submission_id, judge=judge, conversations=conversations, text=text)
    return frame(BATTLES_WITH_TEXT if text else BATTLES, rows)


def pairs(
    submission_id: str | None = None, *, judge: str | None = None, conversations: AnyPath | None = None
) -> Iterator[dict[str, Any]]:
    """Those of the battles that had a winner, as `chosen` and `rejected` chats for TRL's RewardTrainer."""
    return _battles("pairs", submission_id, judge, conversations)


def compare(
    candidate: str, baseline: str, *, judge: str | None = None, config: AnyPath | None = None
) -> dict[str, Any]:
    """The `verdict` on replacing the baseline with the candidate: ship, hold or undecided."""
    from tiltyard.settings import read_settings

    return _client().compare(candidate, baseline, judge, read_settings(path_or_none(config)))


def judge(
    submission_ids: str | Sequence[str], *, out: AnyPath | None = None, config: AnyPath | None = None
) -> list[dict[str, Any]]:
    """Scores stored replies, and returns a verdict on each submission against the first."""
    from tiltyard.lifecycle.comparison import compare
    from tiltyard.lifecycle.judging import check_judgeable, judge_stored
    from tiltyard.lifecycle.out import check_writable
    from tiltyard.settings import read_settings
    from tiltyard.web.results import write_results

    store, settings, folder = _store(), read_settings(path_or_none(config)), path_or_none(out)
    ids = _ids(submission_ids)
    entries = [store.get(one) for one in ids]
    check_judgeable(entries)
    if folder:
        check_writable(folder)
    used = judge_stored(store, entries, settings, remark)
    verdicts = [compare(store, entry, entries[0], settings, used) for entry in entries[1:]]
    if folder:
        write_results(store, ids, folder, verdicts)
    return verdicts


def rate(
    votes: AnyPath, *, group_by: str | None = None, control_length: bool = False
) -> list[dict[str, Any]]:
    """The ratings in a file, best first: `name`, `rating`, `low`, `high`, `battles`, `wins`, `flag`."""
    from tiltyard.arena.rating import rate
    from tiltyard.arena.votes import read_votes

    found = read_votes(path_of(votes), group_by, control_length, remark)
    return [rating.model_dump() for rating in rate(found)]


def calibrate(scorer: str, labels: AnyPath, *, config: AnyPath | None = None) -> dict[str, Any]:
    """The `agreement` of the `judge`, the `reward` model or the `safety` classifier with a file of labels."""
    from tiltyard.lifecycle.calibrating import calibrate
    from tiltyard.settings import read_settings

    return calibrate(scorer, path_of(labels), read_settings(path_or_none(config)), remark)


def _battles(
    layout: "Layout", submission_id: str | None, judge: str | None, conversations: AnyPath | None
) -> Iterator[dict[str, Any]]:
    from tiltyard.clients.paging import every_battle
    from tiltyard.lifecycle.battle_pages import Asked
    from tiltyard.reading.fields import parse

    name = None if conversations is None else str(conversations)
    given = {"layout": layout, "submission_id": submission_id, "judge": judge, "conversations": name}
    return every_battle(_client(), parse(Asked, given, "The battles"))


def _ids(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(dict.fromkeys(given))


def _conversation(given: AnyPath | Mapping[str, Any]) -> "Conversation":
    from tiltyard.chat.files import parse_conversation, read_conversation

    if isinstance(given, Mapping):
        return parse_conversation(dict(given), "The conversation")
    return read_conversation(path_of(given))


def _client() -> "Client":
    from tiltyard.clients.choice import client

    return client()


def _store() -> "Store":
    from tiltyard.clients.choice import own_store

    return own_store()
