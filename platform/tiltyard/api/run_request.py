"""What `run` and `tune` are asked to do: read, checked, and not yet stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from tiltyard.api.arguments import AnyPath, path_or_none
from tiltyard.chat.conversation import Conversation, fingerprint_of
from tiltyard.chat.conversation_files import STARTER_NAME, read_conversations
from tiltyard.chat.merging import merge
from tiltyard.errors import InputError
from tiltyard.lifecycle.baselines import check_has_replies, read_baseline
from tiltyard.lifecycle.sample_size import check_budget
from tiltyard.results.output_folder import check_writable
from tiltyard.schema.models import parse
from tiltyard.settings.operator import Settings, read_settings
from tiltyard.settings.storage import home
from tiltyard.store.lineup import Entrant, Lineup
from tiltyard.store.state import ConversationSet
from tiltyard.store.store import Store
from tiltyard.submissions.endpoint_model import EndpointModel
from tiltyard.submissions.kinds import Submission
from tiltyard.submissions.reading import read_submission, read_variants
from tiltyard.submissions.variants import Grid, weights_of, widest


@dataclass(frozen=True)
class RunOptions:
    """The options that `run` and `tune` share."""

    out: AnyPath | None = None
    conversations: AnyPath | None = None
    config: AnyPath | None = None
    baseline: AnyPath | None = None
    budget: int | None = None
    speed: bool = True

    def settings(self) -> Settings:
        flags: dict[str, Any] = {} if self.speed else {"measure_speed": False}
        if self.budget is not None:
            flags["judge_budget"] = parse(Settings, {"judge_budget": self.budget}, "--budget").judge_budget
        return read_settings(path_or_none(self.config)).model_copy(update=flags)


@dataclass(frozen=True)
class RunRequest:
    """All of the input is checked before any of it is stored, so that a mistake costs nothing."""

    store: Store
    lineup: Lineup
    settings: Settings
    chats: list[Conversation]
    conversations: ConversationSet
    out: Path | None

    @classmethod
    def to_run(cls, sources: Sequence[AnyPath], options: RunOptions) -> Self:
        if not sources:
            raise InputError("There is nothing to run. Give at least one submission.")
        settings = options.settings()
        submissions, store = [read_submission(source, settings) for source in sources], Store(home())
        if options.baseline is None:
            lineup = Lineup.of(submissions, _presumed_baseline(submissions))
        else:
            lineup = Lineup.against(read_baseline(store, options.baseline, settings), submissions)
        return cls._checked(store, lineup, settings, options)

    @classmethod
    def to_tune(cls, sources: Sequence[AnyPath], grid: Grid, options: RunOptions) -> Self:
        if not sources:
            raise InputError("There is nothing to tune. Give at least one submission.")
        settings = options.settings()
        variants = [variant for source in sources for variant in read_variants(source, grid, settings)]
        if not grid and len(sources) == 1:
            raise InputError("There is nothing to choose from. Add, for example, --vary temperature=0.7,1.0.")
        if settings.arena_prompts == 0:
            raise InputError("The setting arena_prompts is 0, which leaves a tune nothing to judge.")
        store = Store(home())
        if options.baseline is None:
            baseline: Submission | str = read_submission(sources[0], settings)
        else:
            baseline = read_baseline(store, options.baseline, settings)
        return cls._checked(store, _tuning_lineup(baseline, variants), settings, options)

    @classmethod
    def _checked(cls, store: Store, lineup: Lineup, settings: Settings, options: RunOptions) -> Self:
        path, out = path_or_none(options.conversations), path_or_none(options.out)
        chats = read_conversations(path)
        name = path.name if path else STARTER_NAME
        conversations = ConversationSet.of(name, fingerprint_of(chats), merge(chats))
        if any(submission.is_logged for submission in lineup.submissions):
            check_has_replies(name, chats)
        if lineup.is_tune and conversations.conversations < 2:
            raise InputError(f"{name} is one conversation. A tune races on some, and judges on others.")
        check_budget(settings, lineup, conversations)
        if out:
            check_writable(out)
        return cls(store, lineup, settings, chats, conversations, out)


def _presumed_baseline(submissions: Sequence[Submission]) -> int | None:
    """The index of what is presumably in production: a log, an endpoint, or else the first. None for one."""
    logs = [index for index, one in enumerate(submissions) if one.is_logged]
    endpoints = [index for index, one in enumerate(submissions) if isinstance(one, EndpointModel)]
    return [*logs, *endpoints, 0][0] if len(submissions) > 1 else None


def _tuning_lineup(baseline: Submission | str, variants: Sequence[Submission]) -> Lineup:
    """An entrant for each model, after the baseline. That shares the replica of a model with its weights."""
    groups: list[list[Submission]] = []
    for variant in variants:
        group = next((group for group in groups if weights_of(group[0]) == weights_of(variant)), None)
        if group is None:
            groups.append([variant])
        elif variant.identity() not in [other.identity() for other in group]:
            group.append(variant)
    if isinstance(baseline, str):
        return Lineup([Entrant(widest(group), tuple(group)) for group in groups], baseline)
    # The baseline's own model goes first, as the others wait for the baseline's replies.
    groups.sort(key=lambda group: weights_of(group[0]) != weights_of(baseline))
    is_guest = baseline.has_weights and weights_of(groups[0][0]) == weights_of(baseline)
    racers = [Entrant(widest(group), tuple(group)) for group in groups]
    if is_guest:
        racers[0] = Entrant(widest([*groups[0], baseline]), tuple(groups[0]))
    return Lineup([Entrant(baseline, (), host=1 if is_guest else None), *racers], 0)
