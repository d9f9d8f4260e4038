import asyncio

import pytest

from tiltyard import InputError
from tiltyard.artifacts.sources import fetch
from tiltyard.chat.conversation import GREETING
from tiltyard.lifecycle.preflight.planning import preflight
from tiltyard.settings.operator import Settings
from tiltyard.submissions.generation import GenerationParams
from tiltyard.submissions.served_model import ServedModel

SERVED = GenerationParams(max_input_tokens=100, max_output_tokens=20, best_of=4, stopping_words=["\n"])
GREEDY = SERVED.model_copy(update={"temperature": 0})


def test_a_request_changes_what_it_sets_and_nothing_else():
    given = {"top_k": 40, "min_p": 0.1, "best_of": 2, "max_output_tokens": 90}
    served = SERVED.model_copy(update={"top_k": 5})
    params = served.changed(GenerationParams(**given, stopping_words=["!"]), prompt_tokens=30)
    assert dict(params) == dict(served) | given | {"stopping_words": ("\n", "!")}


def test_a_submission_without_a_reward_model_samples_one_candidate():
    params = GREEDY.changed(GenerationParams(temperature=0.7), prompt_tokens=100)
    assert (params.sampling_temperature, params.candidates) == (0.7, 1)


@pytest.mark.parametrize(
    ("served", "asked", "words"),
    [
        (SERVED, {"max_output_tokens": 91}, "takes 30 of this submission's 120. Set max_tokens to 20"),
        (SERVED, {"best_of": 5}, "best_of is 5, but this submission is served with 4"),
        (GREEDY, {"best_of": 2, "temperature": 1}, "is served with 1"),
        (SERVED, {"max_input_tokens": 50}, "cannot change max_input_tokens"),
        (SERVED, {"temperature": 0.001}, "it must be 0, or at least 0.01"),
    ],
)
def test_what_a_replica_cannot_do_exactly_is_refused(served, asked, words):
    with pytest.raises(InputError, match=words):
        served.changed(GenerationParams(**asked), prompt_tokens=30)


def test_a_reply_may_fill_what_the_prompt_leaves_of_the_context(tiny_model):
    from tiltyard.serving.responder import Responder

    params = {"temperature": 0, "max_input_tokens": 64, "max_output_tokens": 2}
    given = ServedModel(model_repo=str(tiny_model), engine="transformers", generation_params=params)
    settings = Settings(dtype="float32").for_hardware(0)
    plan = preflight(given, settings, print)
    config = plan.serving_config("name", settings, [fetch(recipe.source, None) for recipe in plan.recipes])

    async def main():
        responder = Responder(config)
        try:
            room = 66 - (await responder.reply(GREETING)).input_tokens
            reply = await responder.reply(GREETING, overrides=GenerationParams(max_output_tokens=room))
            assert 2 < reply.output_tokens <= room
            with pytest.raises(InputError, match="does not fit"):
                await responder.reply(GREETING, overrides=GenerationParams(max_output_tokens=room + 1))
        finally:
            responder.engine.shutdown()

    asyncio.run(main())
