import asyncio

import pytest
import torch
from transformers import AutoModelForCausalLM, LogitsProcessorList
from transformers import generation as reference

from support.models import change_weights, tiny_config
from tiltyard.chat.stop_words import StopWords
from tiltyard.engines import branches
from tiltyard.engines.engine import EngineConfig, start_engine
from tiltyard.engines.prefix_cache import PrefixCache
from tiltyard.engines.sampling import distribution
from tiltyard.errors import Fault
from tiltyard.submissions.generation import GenerationParams

SHARED = [({"model_type": name}, branches.SharedBranches) for name in sorted(branches.PLAIN_ATTENTION)]
COPIED = [
    ({"model_type": "mistral", "sliding_window": 8}, branches.CopiedBranches),
    ({"model_type": "gemma2", "sliding_window": 8}, branches.CopiedBranches),
    ({"model_type": "bloom"}, branches.CopiedBranches),
]


def engine_on(folder):
    return start_engine(EngineConfig(name="transformers", folder=folder, context_tokens=512, dtype="float32"))


@pytest.mark.parametrize(
    ("config", "kind"), SHARED + COPIED, ids=lambda value: str(getattr(value, "__name__", value))
)
@torch.inference_mode()
def test_each_branch_has_the_logits_of_a_forward_pass_of_its_own(config, kind):
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(tiny_config(**config)).eval()
    prompt = torch.randint(4, 500, (12,))
    branches.start_branches(model, prompt[:7], 16, cache := PrefixCache(2**20), None)
    grown, texts = branches.start_branches(model, prompt, 16, cache, None), [prompt.tolist()]
    assert grown.cached_tokens == (7 if kind is branches.SharedBranches else 0)
    assert isinstance(grown, kind)
    for parents in ([0, 0, 0], [0, 1, 2], [0, 2], [1]):  # Branches end at different steps.
        tokens = torch.randint(4, 500, (len(parents),))
        texts = [texts[parent] + [int(token)] for parent, token in zip(parents, tokens, strict=True)]
        logits = grown.advance(torch.tensor(parents), tokens)
        torch.testing.assert_close(logits, model(torch.tensor(texts)).logits[:, -1], atol=1e-3, rtol=1e-3)


def test_the_prompt_is_computed_once_and_a_cancelled_request_stops(tiny_model, tokenizer):
    engine, passes = engine_on(tiny_model), []
    engine._model.get_input_embeddings().register_forward_hook(
        lambda _, inputs, __: passes.append(inputs[0].numel())
    )
    stops = StopWords([], [], tokenizer)

    async def main():
        await engine.generate([5] * 100, GenerationParams(best_of=8, max_output_tokens=4), stops)
        assert passes == [100, 8, 8, 8]
        request = asyncio.create_task(engine.generate([5], GenerationParams(max_output_tokens=400), stops))
        await asyncio.sleep(0)
        request.cancel()
        await engine.generate([6] * 7, GenerationParams(max_output_tokens=1), stops)
        await asyncio.sleep(0.1)
        assert passes[-1] == 7

    asyncio.run(main())


def test_the_prefix_cache_holds_the_newest_prompts_that_fit_and_one_for_a_growing_chat():
    cache = PrefixCache(max_bytes=2 * 4 * 10)
    for token_ids in ([9] * 4, [1, 2], [1, 2, 3], [1, 2, 3, 4], [5, 6]):
        cache.put(token_ids, None, [(torch.zeros(1, 1, len(token_ids), 1),) * 2])
    assert cache.get([9] * 5, None)
    cache.put([7], None, [(torch.zeros(1, 1, 1, 1),) * 2])
    assert (cache.get([9] * 5, None), cache.get([1, 2, 3, 4], None)[0][0].shape[2]) == ([], 3)


def test_the_filters_agree_with_transformers_own_in_vllms_order():
    torch.manual_seed(0)
    logits = 3 * torch.randn(16, 200)
    params = GenerationParams(temperature=1.3, min_p=0.02, top_k=12, top_p=0.85)
    warpers = [
        reference.TemperatureLogitsWarper(1.3),
        reference.MinPLogitsWarper(0.02),
        reference.TopKLogitsWarper(12),
        reference.TopPLogitsWarper(0.85),
    ]
    probabilities, tokens = distribution(logits, params)
    expected = LogitsProcessorList(warpers)(None, logits).softmax(-1)
    torch.testing.assert_close(torch.zeros_like(logits).scatter(1, tokens, probabilities), expected)


def test_a_missing_weight_is_not_replaced_by_random_numbers(model_copy):
    change_weights(model_copy, lambda tensors: tensors.pop("model.layers.1.mlp.up_proj.weight"))
    with pytest.raises(
        Fault, match=r"lacks 1 of the model's weights, such as model\.layers\.1\.mlp\.up_proj"
    ):
        engine_on(model_copy)
