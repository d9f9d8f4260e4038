"""The form to submit: a submission as the text of its fields, and back. YAML holds what has no field."""

from collections.abc import Mapping
from typing import Any

from tiltyard import limits
from tiltyard.chat.templates import CHAT_TEMPLATE, PRESETS
from tiltyard.errors import InputError
from tiltyard.files.documents import parse_yaml, to_yaml
from tiltyard.store.state import SubmissionState
from tiltyard.submissions.generation import GenerationParams
from tiltyard.submissions.kinds import Submission, parse_submission
from tiltyard.submissions.served_model import ServedModel

FORM = "The form"
MORE = "More fields"
FORMATTERS = {CHAT_TEMPLATE: CHAT_TEMPLATE, **PRESETS}

_FIELDS = (
    *("model_repo", "model_name", "revision", "hf_token"),
    *("formatter", "reward_repo", "quantization", "engine", "latency_limit"),
)
_PARAMS = tuple(name for name in GenerationParams.model_fields if name != "stopping_words")


def read_form(given: Mapping[str, str]) -> Submission:
    typed = {name: value.strip() for name, value in given.items() if value.strip()}
    more = parse_yaml(given.get("more", "").replace("\r\n", "\n"), MORE, limits.FORM_ITEMS) or {}
    if not isinstance(more, dict) or not isinstance(params := more.get("generation_params") or {}, dict):
        raise InputError(f"{MORE}: it must be a mapping of fields to values, as in a submission file.")
    for names, section in ((_FIELDS, more), (_PARAMS, params)):
        for name in filter(typed.__contains__, names):
            if name in section:
                raise InputError(f"{name} is given twice: in its own field, and under {MORE}. Remove one.")
            section[name] = typed[name]
    return parse_submission(more | {"generation_params": params}, FORM)


def filled_in(state: SubmissionState) -> dict[str, str]:
    """As it was submitted, but for its secrets, and for what would be the default anyway."""
    submission = state.submission.with_default_reward(state.settings.reward_repo, None)
    rest: dict[str, Any] = submission.model_dump(mode="json", exclude_defaults=True)
    rest |= {
        name: value
        for name, value in submission.model_dump(
            mode="json", include={"formatter", "reward_formatter"}
        ).items()
        if value
    }
    params = rest.pop("generation_params", {})
    if isinstance(submission, ServedModel) and _has_default_stop_words(submission):
        params.pop("stopping_words", None)
    for field in ("formatter", "reward_formatter"):
        for name, choice in FORMATTERS.items():
            if getattr(submission, field, None) == choice:
                rest[field] = name
    plain = [name for name in _FIELDS if name in rest and not isinstance(rest[name], dict)]
    values = {name: str(rest.pop(name)) for name in plain}
    values |= {name: str(params.pop(name)) for name in _PARAMS if name in params}
    rest |= {"generation_params": params} if params else {}
    return values | {"more": to_yaml(rest) if rest else ""}


def _has_default_stop_words(model: ServedModel) -> bool:
    without = model.generation_params.model_copy(update={"stopping_words": None})
    return model.model_copy(update={"generation_params": without}).with_stopping_words() == model
