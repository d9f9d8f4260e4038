"""How much of each prompt the prefix cache will hold, with a submission's formatter and with better ones.

It is worked out from tokens, with no engine: a turn's prompt is cached as far as it equals the turn before.
"""

from collections.abc import Sequence
from contextlib import suppress
from statistics import fmean

from tiltyard.chat.conversation import Conversation
from tiltyard.chat.formatter import ChatTemplateFormatter, make_formatter
from tiltyard.chat.templates import CHAT_TEMPLATE, ChatTemplate, FormatterChoice, Templates
from tiltyard.chat.tokenizer import Tokenizer, common_length
from tiltyard.chat.truncation import truncate
from tiltyard.errors import InputError
from tiltyard.load.prompts import choose_prompts
from tiltyard.schema.models import Frozen

Changes = dict[str, bool | float]  # To a formatter's options.

_TURNS = 100
_STEP = 0.3
_WORTH_A_CHANGE = 0.2  # The share of a prompt's tokens that the engine must be spared.


class PromptCost(Frozen):
    """Means over the sampled turns."""

    changes: Changes
    input_tokens: float
    computed_tokens: float  # Those that the cache lacks.


class CacheForecast(Frozen):
    turns: int
    current: PromptCost
    better: tuple[PromptCost, ...]  # Each change that would save much, the largest saving last.


def forecast_cache(
    conversations: Sequence[Conversation], choice: FormatterChoice, tokenizer: Tokenizer, budget: int
) -> CacheForecast | None:
    """None if the formatter refuses one of the turns, which the sweep will report."""
    options = ChatTemplate(name=CHAT_TEMPLATE) if choice == CHAT_TEMPLATE else choice
    assert not isinstance(options, str)
    prompts = list(dict.fromkeys(choose_prompts(conversations, _TURNS)))

    def cost(changes: Changes) -> PromptCost:
        formatter = make_formatter(options.model_copy(update=changes), tokenizer)
        lengths, computed = [], []
        for prompt in prompts:
            *before, now = (truncate(turn, formatter, tokenizer, budget).token_ids for turn in _last(prompt))
            lengths.append(len(now))
            computed.append(len(now) - (common_length(before[0], now) if before else 0))
        return PromptCost(changes=changes, input_tokens=fmean(lengths), computed_tokens=fmean(computed))

    with suppress(InputError):
        current = cost({})
        better = _worthwhile(current, [cost(changes) for changes in _changes(options, tokenizer)])
        return CacheForecast(turns=len(prompts), current=current, better=better)
    return None


def _last(prompt: Conversation) -> list[Conversation]:
    """The chat's prompt before this one, if there is one, and this one."""
    return [*(prompt.up_to(length) for length in prompt.prompt_lengths()[-2:-1]), prompt]


def _changes(options: Templates | ChatTemplate, tokenizer: Tokenizer) -> list[Changes]:
    """The changes to try: each alone, and then both."""
    formatter = make_formatter(options, tokenizer)
    steps: Changes = {} if options.truncation_step else {"truncation_step": _STEP}
    if isinstance(formatter, ChatTemplateFormatter) and formatter.moves_persona:
        persona_first: Changes = {"system_role": False}
        return [steps, persona_first, steps | persona_first] if steps else [persona_first]
    return [steps] if steps else []


def _worthwhile(current: PromptCost, costs: list[PromptCost]) -> tuple[PromptCost, ...]:
    """The costs that are well below the current one. Two changes must also beat each of them alone."""
    kept: list[PromptCost] = []
    for cost in costs:
        simpler = [one.computed_tokens for one in kept if one.changes.keys() < cost.changes.keys()]
        saved = current.computed_tokens - cost.computed_tokens
        is_best = all(cost.computed_tokens < (1 - _WORTH_A_CHANGE) * tokens for tokens in simpler)
        if saved >= _WORTH_A_CHANGE * current.input_tokens and is_best:
            kept.append(cost)
    return tuple(sorted(kept, key=lambda cost: -cost.computed_tokens))
