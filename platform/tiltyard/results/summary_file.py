"""summary.md: a run's outcome, short enough for a pull request's comment. It quotes no conversation."""

import re
from collections.abc import Iterator, Sequence

from tiltyard.results.markdown import code, prose, table
from tiltyard.results.record import Record
from tiltyard.results.run_spending import RunSpending
from tiltyard.results.tuning import TuneResult
from tiltyard.results.verdict.comparison import Verdict
from tiltyard.results.verdict.lines import TITLES
from tiltyard.results.wording import arena_wording, record_wording, spending_wording, tune_wording

_FIGURES = ("Status", "Stress check", "Throughput at the limit", "Win rate", "Family-friendly")
# An error quotes what an endpoint answered, which may repeat the conversation or a reply.
_QUOTED_RESPONSE = re.compile(r"(HTTP \d{3}[^:]*): .*", re.DOTALL)


def summary_markdown(records: Sequence[Record], verdicts: Sequence[Verdict], tune: TuneResult | None) -> str:
    if verdicts:
        decision, rest = arena_wording.headline_parts(verdicts)
        blocks = [f"## {prose(decision)}", prose(rest)]
    else:
        blocks = ["## There is no verdict.", _why_no_verdict(records), _figures(records)]
    if tune:
        blocks += _tune(tune)
    for verdict in verdicts:
        blocks += _verdict(verdict)
    blocks += _failures(records, verdicts)
    blocks.append(prose(spending_wording.sentence(RunSpending.of(records)) or ""))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _why_no_verdict(records: Sequence[Record]) -> str:
    if all(record.settings.arena_prompts == 0 for record in records):
        return "The setting `arena_prompts` is 0, so no reply was judged."
    return "To get one, name the model in production with `--baseline`."


def _figures(records: Sequence[Record]) -> str:
    rows = {label: row for label, row in record_wording.summary_rows(records).items() if label in _FIGURES}
    cells = ([code(r.model_name), *(prose(row[n]) for row in rows.values())] for n, r in enumerate(records))
    return table(["Submission", *rows], cells)


def _tune(tune: TuneResult) -> Iterator[str]:
    if not ((winner := tune.winning_variant) and tune.verdict):
        yield tune_wording.NO_WINNER
        return
    values = ", ".join(code(f"{name}={value}") for name, value in tune_wording.labels(tune, winner).items())
    tried = arena_wording.counted(len(tune.variants), "variant")
    name = _name(tune.verdict, tune.verdict.candidate)
    yield (
        f"**The winner** of {tried} is {name}{f', with {values}' if values else ''}. "
        f"{prose(tune_wording.held_out(tune.verdict))} Its whole submission is in `winner.yaml`."
    )


def _verdict(verdict: Verdict) -> Iterator[str]:
    pair = f"{_name(verdict, verdict.candidate)} against {_name(verdict, verdict.baseline)}"
    yield f"### {verdict.verdict.capitalize()}: {pair}"
    rows = (
        [
            TITLES[name],
            f"**{line.outcome}**" if line.outcome in ("fail", "open") else line.outcome,
            prose(line.summary),
        ]
        for name, line in verdict.lines.items()
    )
    yield table(["Line", "Outcome", "Evidence"], rows)
    notes = [*arena_wording.further_reasons(verdict), arena_wording.basis(verdict)]
    yield "\n".join(f"- {_unquoted(note)}" for note in notes)


def _failures(records: Sequence[Record], verdicts: Sequence[Verdict]) -> Iterator[str]:
    """The errors that no verdict has given as a reason."""
    reasons = [reason for verdict in verdicts for reason in (*verdict.reasons, *verdict.caveats)]
    for record in records:
        if record.error and not any(record.error in reason for reason in reasons):
            yield f"{code(record.model_name)} failed: {_unquoted(record.error)}"


def _unquoted(text: str) -> str:
    return prose(_QUOTED_RESPONSE.sub(r"\1. `report.html` has the rest.", text))


def _name(verdict: Verdict, submission_id: str) -> str:
    name = verdict.names[submission_id]
    return code(name) if name == submission_id else f"{code(name)} ({code(submission_id)})"
