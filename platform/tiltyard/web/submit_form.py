"""The submit form: a submission as the text of its fields, and back. YAML holds what has no field."""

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


def read_form(form: dict[str, str]) -> Submission:
    filled = {name: value.strip() for name, value in form.items() if value.strip()}
    more = parse_yaml(form.get("more", "").replace("\r\n", "\n"), MORE, limits.FORM_ITEMS) or {}
    if not isinstance(more, dict) or not isinstance(params := more.get("generation_params") or {}, dict):
        raise InputError(f"{MORE}: it must be a mapping of fields to values, as in a submission file.")
    for names, section in ((_FIELDS, more), (_PARAMS, params)):
        for name in filter(filled.__contains__, names):
            if name in section:
                raise InputError(f"{name} is given twice: in its own field, and under {MORE}. Remove one.")
            section[name] = filled[name]
    return parse_submission(more | {"generation_params": params}, FORM)


def filled_in(state: SubmissionState) -> dict[str, str]:
    """The form's values for submitting the same again, without secrets or defaults."""
    submission = state.submission.with_default_reward(state.settings.reward_repo, None)
    rest: dict[str, Any] = submission.model_dump(mode="json", exclude_defaults=True)
    params = rest.pop("generation_params", {})
    if isinstance(submission, ServedModel):
        unset = submission.generation_params.model_copy(update={"stopping_words": None})
        if submission.model_copy(update={"generation_params": unset}).with_stopping_words() == submission:
            params.pop("stopping_words", None)  # They are its formatter's defaults.
    for field in ("formatter", "reward_formatter"):
        if formatter := getattr(submission, field, None):
            preset = next((name for name, choice in FORMATTERS.items() if choice == formatter), None)
            rest[field] = preset or submission.document()[field]  # Whole, with its default templates.
    plain = [name for name in _FIELDS if name in rest and not isinstance(rest[name], dict)]
    values = {name: str(rest.pop(name)) for name in plain}
    values |= {name: str(params.pop(name)) for name in _PARAMS if name in params}
    if params:
        rest["generation_params"] = params
    return values | {"more": to_yaml(rest) if rest else ""}
