"""Choosing the next token by the same rules, in the same order, as vLLM."""

import torch
from torch import Tensor

from tiltyard.errors import Fault
from tiltyard.submissions.generation import GenerationParams


def next_tokens(logits: Tensor, prompt: Tensor, outputs: Tensor, params: GenerationParams) -> Tensor:
    """One token for each row of `logits`; `outputs` holds the tokens that each row has sampled so far."""
    if logits.isnan().any() or logits.isposinf().any():
        raise Fault("The model's output is not a number. Its weights are damaged, or overflow this dtype.")
    logits = penalize(logits.float(), prompt, outputs, params)
    if params.temperature == 0:
        return logits.argmax(dim=-1)
    probabilities, tokens = distribution(logits, params)
    return tokens.gather(1, torch.multinomial(probabilities, 1)).squeeze(1)


def penalize(logits: Tensor, prompt: Tensor, outputs: Tensor, params: GenerationParams) -> Tensor:
    """The logits after penalties. Repetition counts the prompt too; presence and frequency only the reply."""
    if params.repetition_penalty == 1 and not params.presence_penalty and not params.frequency_penalty:
        return logits
    counts = torch.zeros_like(logits).scatter_add_(1, outputs, torch.ones_like(outputs, dtype=logits.dtype))
    seen = counts > 0
    seen[:, prompt] = True
    repeated = torch.where(logits > 0, logits / params.repetition_penalty, logits * params.repetition_penalty)
    logits = torch.where(seen, repeated, logits)
    return logits - params.frequency_penalty * counts - params.presence_penalty * (counts > 0)


def distribution(logits: Tensor, params: GenerationParams) -> tuple[Tensor, Tensor]:
    """The probabilities left by temperature, min-p, top-k and top-p, likeliest first, and their tokens."""
    vocabulary = logits.shape[-1]
    logits, tokens = logits.topk(min(params.top_k, vocabulary) if params.top_k > 0 else vocabulary)
    probabilities = (logits / params.sampling_temperature).softmax(dim=-1)
    probabilities = probabilities * (probabilities >= params.min_p * probabilities[:, :1])
    probabilities /= probabilities.sum(dim=-1, keepdim=True)
    if params.top_p < 1:
        probabilities *= probabilities.cumsum(dim=-1) - probabilities < params.top_p
    return probabilities / probabilities.sum(dim=-1, keepdim=True), tokens
