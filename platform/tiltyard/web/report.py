"""What a run leaves in its folder: records.json, requests.jsonl and report.html."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from tiltyard.lifecycle.record import Record, log_entry, record
from tiltyard.store.entries import Entry
from tiltyard.store.queries import Queries
from tiltyard.web import plots, wording

_SAMPLES = 8


def write_results(store: Queries, ids: Sequence[str], out: Path) -> list[Record]:
    entries = [store.get(submission_id) for submission_id in ids]
    records = [record(entry) for entry in entries]
    out.mkdir(parents=True, exist_ok=True)
    _replace(out / "records.json", json.dumps(records, indent=2) + "\n")
    rows = (
        {"submission_id": entry.id, "stage": attempt.stage, "attempt": attempt.number, **timing}
        for entry in entries
        for attempt in entry.attempts
        for timing in store.requests(attempt)
    )
    _replace(out / "requests.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    _replace(
        out / "report.html", _render([_section(store, *pair) for pair in zip(entries, records, strict=True)])
    )
    return records


def _replace(path: Path, text: str) -> None:
    """So that an earlier run's file is never left half overwritten."""
    draft = path.with_name(f".{path.name}.draft")
    draft.write_text(text, encoding="utf-8", errors="replace")
    draft.replace(path)


def _section(store: Queries, entry: Entry, record: Record) -> dict[str, Any]:
    attempts = [attempt for stage in ("stress", "sweep") if (attempt := entry.latest(stage))]
    timings = [timing for attempt in attempts for timing in store.requests(attempt)]
    replies = [timing for timing in timings if timing["phase"] == "measured" and timing["error"] is None]
    lengths = [reply["input_tokens"] for reply in replies]
    swept = _was_swept(record)
    return {
        "record": record,
        "summary": wording.summary(record),
        "timeline": plots.timeline(record) if record["stages"] else None,
        "latency": plots.latency(record) if swept else None,
        "throughput": plots.throughput(record) if swept else None,
        "lengths": plots.prompt_lengths(lengths, record["max_input_tokens"]) if lengths else None,
        "samples": list({reply["last_message"]: reply for reply in replies}.values())[:_SAMPLES],
        "log": [log_entry(line) for line in store.log_lines([entry.id])],
    }


def _was_swept(record: Record) -> bool:
    return any(level["succeeded"] for level in record["latencies"] or [])


def _render(sections: list[dict[str, Any]]) -> str:
    records = [section["record"] for section in sections]
    swept = [record for record in records if _was_swept(record)]
    pages = Environment(loader=PackageLoader("tiltyard.web"), autoescape=True, undefined=StrictUndefined)
    pages.filters["figure"] = wording.figure
    pages.filters["json"] = lambda value: json.dumps(value, indent=2, ensure_ascii=False)
    return pages.get_template("report.html").render(
        sections=sections,
        comparison=plots.comparison(swept) if len(swept) > 1 else None,
        warning=wording.unlike(records),
    )
