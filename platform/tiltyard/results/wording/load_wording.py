"""A sweep's levels in words, the same in the terminal and in the report."""

from collections.abc import Sequence

from tiltyard.load.cache_forecast import CacheForecast
from tiltyard.load.statistics import WARNINGS, Level
from tiltyard.results.wording.record_wording import figure

# Each field's heading, and what it is multiplied by.
_COLUMNS = {
    "throughput": ("Requests/s", 1),
    "tokens_per_second": ("Tokens/s", 1),
    "latency_mean": ("Mean (s)", 1),
    "latency_p50": ("p50 (s)", 1),
    "latency_p90": ("p90 (s)", 1),
    "latency_p99": ("p99 (s)", 1),
    "first_token_mean": ("First token (s)", 1),
    "output_tokens_mean": ("Reply tokens", 1),
    "reply_length_mean": ("Reply characters", 1),
    "cache_hit_rate": ("Cache hits (%)", 100),
    "lag_mean": ("Own lag (ms)", 1000),
}
_TRAFFIC = {
    "cold": "Every level gets the same prompts, which fill the window and are new to the cache.",
    "replay": "Conversations are replayed turn by turn, and so gain from the cache.",
    None: "Every level gets the same prompts, from the conversations.",
}
_EFFECTS = {
    "truncation_step": "A prompt would keep {tokens:,.0f} tokens.",
    "system_role": "The persona would open the chat, not move to its last message.",
}
_FEW_REPLIES = 30


def table(levels: Sequence[Level]) -> tuple[list[str], list[list[tuple[str, str]]]]:
    """The headings, and each cell as a figure and its interval. A column with nothing known is left out."""
    known = [field for field in _COLUMNS if any(getattr(level, field) is not None for level in levels)]
    if "output_tokens_mean" in known:  # One measure of length will do.
        known = [field for field in known if field != "reply_length_mean"]
    rows = []
    for level in levels:
        figures = [_cell(level, field) for field in known]
        rows.append([(_load(level), ""), *figures, (str(level.succeeded), ""), _failed(level)])
    return ["Load", *(_COLUMNS[field][0] for field in known), "Replies", "Failed"], rows


def notes(levels: Sequence[Level], traffic: str | None) -> tuple[str, list[str]]:
    """A note on how the levels were measured, and any warnings."""
    is_cut = traffic == "cold" and any(level.prompts_cut for level in levels)
    prompts = _TRAFFIC[None if is_cut else traffic]
    method = f"{prompts} Ramp-up and drain are left out. Under a figure is its 95% interval."
    warnings = []
    if 0 < (fewest := min(level.succeeded for level in levels)) < _FEW_REPLIES:
        warnings.append(f"With as few as {fewest} replies to a level, these figures are rough.")
    for flag, warning in WARNINGS.items():
        if loads := [_load(level) for level in levels if getattr(level, flag)]:
            warnings.append(f"At {', '.join(loads)}: {warning}")
    return method, warnings


def cache_advice(forecast: CacheForecast | None) -> list[str]:
    """What the prefix cache misses, and a sentence for each change that would save much. Else nothing."""
    if not (forecast and forecast.better):
        return []
    now = forecast.current
    lines = [
        f"The prefix cache could save much more. Over {forecast.turns} turns of your conversations, "
        f"the engine computes {now.computed_tokens:,.0f} of a prompt's {now.input_tokens:,.0f} tokens."
    ]
    for cost in forecast.better:
        options = " and ".join(f"{name}: {str(value).lower()}" for name, value in cost.changes.items())
        effects = " ".join(_EFFECTS[name].format(tokens=cost.input_tokens) for name in cost.changes)
        saved = 1 - cost.computed_tokens / now.computed_tokens
        lines.append(
            f"With {options} in the formatter, it would compute {cost.computed_tokens:,.0f}, "
            f"or {saved:.0%} fewer. {effects}"
        )
    return [*lines, "The model would read other text, so submit both formatters and compare their replies."]


def _load(level: Level) -> str:
    return f"{level.rate:g} a second" if level.rate else f"{level.batch_size} in flight"


def _cell(level: Level, field: str) -> tuple[str, str]:
    scale = _COLUMNS[field][1]
    value, low, high = (
        None if number is None else number * scale
        for number in (getattr(level, field), *level.intervals.get(field, (None, None)))
    )
    if low is None or high is None:
        ends = f"≥ {figure(low)}" if low is not None else f"≤ {figure(high)}" if high is not None else ""
        return figure(value), ends
    return figure(value), f"{figure(low)}\N{EN DASH}{figure(high)}"


def _failed(level: Level) -> tuple[str, str]:
    unmeasured = level.failed_unmeasured
    return str(level.failed), f"+{unmeasured} unmeasured" if unmeasured else ""
