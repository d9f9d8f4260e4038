"""A tune's variants and its winner in the terminal."""

import textwrap

from tiltyard.cli.terminal import print_line, print_table
from tiltyard.results.tuning import TuneResult
from tiltyard.results.wording import tune_wording as words
from tiltyard.results.wording.arena_wording import UNKNOWN, counted, percent, span
from tiltyard.results.wording.record_wording import figure

_WIDTH = 100
_NAME_WIDTH = 36  # What the other columns leave of that.


def print_tune(result: TuneResult) -> None:
    rows = (
        [
            "\n".join(textwrap.wrap(variant.name, _NAME_WIDTH, subsequent_indent="  ")),
            percent(variant.win_rate),
            span(variant.low, variant.high),
            f"{variant.battles:,}" if variant.battles else UNKNOWN,
            figure(variant.tokens),
            words.outcome(result, variant),
        ]
        for variant in words.ranked(result)
    )
    print_table(["Variant", "Race won", "95% interval", "Battles", "Tokens", "Outcome"], rows)
    if (winner := result.winning_variant) and result.verdict:
        known_as = "" if winner.submission_id in winner.name else f" ({winner.submission_id})"
        _print_wrapped(f"Winner: {winner.name}{known_as}", "bold")
        _print_wrapped(words.held_out(result.verdict))
        if winner.battles:
            _print_wrapped(words.FLATTERY)
    else:
        _print_wrapped(words.NO_WINNER, "red")
    _print_wrapped(f"The judge got {counted(result.judge_calls, 'call')}.")
    print_line("")


def _print_wrapped(text: str, style: str = "") -> None:
    print_line(textwrap.fill(text, _WIDTH), style)
