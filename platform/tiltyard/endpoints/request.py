"""What an endpoint is sent."""

from typing import Any

from tiltyard.chat.conversation import Conversation
from tiltyard.submissions.generation import GenerationParams

Body = dict[str, Any]
Renamed = dict[str, str | None]  # The parameters that an endpoint has another name for, or none.


def chat_body(conversation: Conversation, params: GenerationParams) -> Body:
    """What is not in OpenAI's API is sent only if the submission changed it."""
    system = "\n\n".join(filter(None, (conversation.memory, conversation.prompt)))
    messages = [{"role": "system", "content": system}] if system else []
    messages += [
        {"role": "user" if m.from_user else "assistant", "content": m.message}
        for m in conversation.chat_history
    ]
    optional = {"top_p", "min_p", "top_k", "presence_penalty", "frequency_penalty", "repetition_penalty"}
    return {
        "messages": messages,
        "temperature": params.temperature,
        "max_tokens": params.max_output_tokens,
        **params.model_dump(include=optional, exclude_defaults=True),
        **({"stop": list(params.stopping_words)} if params.stopping_words else {}),
    }


def adapted(body: Body, model: str, renamed: Renamed) -> Body:
    named = {renamed.get(name, name): value for name, value in body.items()}
    return {"model": model, **{name: value for name, value in named.items() if name}}
