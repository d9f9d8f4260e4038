"""A record's figures in words, the same in the terminal and in the report."""

from collections.abc import Sequence

from tiltyard.load.capacity import CHAIVERSE_LIMIT, capacity
from tiltyard.results.record import Record
from tiltyard.results.wording.arena_wording import UNKNOWN, arena_summary
from tiltyard.submissions.logged_replies import LoggedReplies

_STAGES = {  # Those whose names do not say what they do.
    "baseline": "finds the baseline's replies to these prompts",
    "share": "borrows the replica on which the variants race",
    "race": "chooses among the variants, and the stages after it are of the winner alone",
}


def figure(value: float | None, unit: str = "") -> str:
    if value is None:
        return UNKNOWN
    return (f"{value:.3g}" if value < 999.5 else f"{value:,.0f}") + unit


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 120:
        return f"{minutes // 60:,} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{seconds:.1f} s"


def status(record: Record) -> str:
    place = record.queue_position
    return str(record.status) + (f", at place {place} in the queue" if place else "")


def summary(record: Record) -> dict[str, str]:
    """The rows of the closing table."""
    artifact = record.artifact
    weights = record.quantization or UNKNOWN
    if artifact:
        weights += f", {figure(artifact.size_bytes / 1e6)} MB{', reused' if artifact.reused else ''}"
    model = record.model_repo + (f" ({record.model_size})" if record.model_size else "")
    return {
        "Status": status(record),
        "Model": f"the replies in {record.conversations.name}" if is_logged(record) else model,
        "Quantization": weights,
        "Quality gate": _gate(record),
        "Engine": _engine(record),
        "Hardware": str(record.hardware) if record.hardware else UNKNOWN,
        "Speed": UNKNOWN if record.settings.measure_speed else "not measured (--no-speed)",
        "Stress check": _stress(record),
        "Highest throughput": _highest(record),
        "Throughput at 3.7 s": _throughput_3p7s(record),
        "Throughput at the limit": _within_limit(record),
        "Cost of 1,000 replies": figure(record.cost_per_1000_replies),
        **arena_summary(record),
        "Time in stages": duration(sum(stage.seconds or 0 for stage in record.stages)),
    }


def summary_rows(records: Sequence[Record]) -> dict[str, list[str]]:
    """The closing table of these records, without the rows in which none of them has a figure."""
    columns = [summary(record) for record in records]
    rows = {label: [column[label] for column in columns] for label in columns[0]}
    return {label: row for label, row in rows.items() if set(row) != {UNKNOWN}}


def is_logged(record: Record) -> bool:
    return record.submission_type == LoggedReplies.kind


def stored_baselines(records: Sequence[Record]) -> list[str]:
    """The ids of their baselines that are from earlier runs, unless those are among the records too."""
    own = {record.submission_id for record in records}
    named = (record.baseline for record in records if record.baseline != record.run)
    return list(dict.fromkeys(baseline for baseline in named if baseline and baseline not in own))


def stage_notes(record: Record) -> dict[str, str]:
    return {attempt.stage: _STAGES[attempt.stage] for attempt in record.stages if attempt.stage in _STAGES}


def comparability_warning(records: list[Record]) -> str | None:
    """A warning, if these records' speeds should not be compared."""
    measured = [record for record in records if record.stress_check]
    differences = []
    if len({record.fingerprint for record in measured}) > 1:
        differences.append("were asked for different work")
    if any(record.hardware != measured[0].hardware for record in measured):
        differences.append("ran on different hardware")
    warning = f"These submissions {' and '.join(differences)}, so their speeds are not like for like."
    return warning if differences else None


def _gate(record: Record) -> str:
    if not (quality := record.quality):
        return "nothing was rounded" if record.quantization == "none" else UNKNOWN
    figures = f"KL {figure(quality.kl_divergence)}, top-1 {quality.top1_agreement:.1%}"
    return f"{'passed' if quality.passed else 'failed'}: {figures} (n={quality.tokens:,})"


def _engine(record: Record) -> str:
    if isinstance(record.endpoint, dict):
        return f"the endpoint {record.endpoint['url']}"
    best_of = record.best_of if record.reward_model else 1
    return f"{record.engine}, best of {best_of}" if record.engine else UNKNOWN


def _stress(record: Record) -> str:
    if not (check := record.stress_check):
        return UNKNOWN
    if check.failed or not check.percentiles:
        return f"missed: {check.failed} requests failed"
    p70, limit = figure(check.percentiles["70"], " s"), f"{record.latency_limit:g} s"
    return f"{'passed' if check.passed else 'missed'}: p70 {p70}, limit {limit} (n={check.succeeded})"


def _highest(record: Record) -> str:
    levels = [level for level in record.latencies or [] if level.throughput]
    if not levels:
        return UNKNOWN
    top = max(levels, key=lambda level: level.throughput or 0)
    failed = f", {top.failed} failed" if top.failed else ""
    sample = f"n={top.succeeded}{failed}"
    return f"{figure(top.throughput)} requests/s at batch size {top.batch_size} ({sample})"


def _within_limit(record: Record) -> str:
    if (throughput := record.throughput_at_limit) is None:
        return _throughput_3p7s(record)  # Unknown for the same reason.
    limit = record.latency_limit or 0
    within = capacity(record.latencies or (), limit)
    bound = "at least " if within and within.open_above else ""
    return f"{bound}{figure(throughput)} requests/s within {limit:g} s"


def _throughput_3p7s(record: Record) -> str:
    limit = CHAIVERSE_LIMIT
    if record.throughput_3p7s is not None:
        return f"{record.throughput_3p7s:.2f} requests/s"
    if not record.latencies:
        return UNKNOWN
    clean = [level for level in record.latencies if level.is_clean]
    if not clean:
        return "unknown: every batch size had failures"
    if (clean[0].latency_mean or 0) > limit:
        return f"unknown: batch size {clean[0].batch_size} is already over {limit:g} s"
    return f"unknown: batch size {clean[-1].batch_size} is still under {limit:g} s"
