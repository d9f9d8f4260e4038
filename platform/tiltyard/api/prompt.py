"""`tiltyard prompt`: the text that a model gets for a conversation."""

from collections.abc import Mapping
from typing import Any

from tiltyard.api.arguments import AnyPath, path_or_none
from tiltyard.chat.conversation_files import conversation_of
from tiltyard.errors import InputError
from tiltyard.lifecycle.preflight.model import model_input
from tiltyard.settings.operator import read_settings
from tiltyard.submissions.reading import read_submission
from tiltyard.submissions.served_model import ServedModel


def prompt(
    submission: AnyPath, conversation: AnyPath | Mapping[str, Any], *, config: AnyPath | None = None
) -> dict[str, Any]:
    """The exact text that the model would get, as `model_input`, with `input_tokens` and `input_cut`."""
    checked = read_submission(submission, read_settings(path_or_none(config)))
    if not isinstance(checked, ServedModel):
        raise InputError(
            f"{checked.noun.capitalize()} gets the messages as they are, and formats them itself."
        )
    built = model_input(checked, conversation_of(conversation))
    return {"model_input": built.text, "input_tokens": len(built.token_ids), "input_cut": built.was_cut}
