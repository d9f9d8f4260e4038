"""The quality gate: what is to be measured, what was found, and whether that may be served."""

from tiltyard.artifacts.artifact_store import ArtifactStore
from tiltyard.artifacts.manifest import QUALITY_FILE
from tiltyard.quantization.recipes import Recipe, key_of
from tiltyard.quantization.samples import Sample
from tiltyard.schema.models import Frozen

_METHOD = 1  # Goes up when the code would give other figures for the same models and text.


class Gate(Frozen):
    sample: Sample
    rounds_activations: bool

    def key(self, recipe: Recipe) -> str:
        """The key of the figures: an artifact of their own, as the same weights are tried on other text."""
        return key_of([recipe.key, self.model_dump(mode="json"), _METHOD])


class Quality(Frozen):
    """How far the quantized model is from the original. A figure is None if it gave NaN or infinity."""

    kl_divergence: float | None  # In nats a token.
    kl_standard_error: float | None
    top1_agreement: float  # The share of tokens at which both find the same one likeliest.
    perplexity: float | None
    original_perplexity: float | None
    tokens: int  # These two are the sample's size.
    conversations: int
    activations_rounded: bool

    def passes(self, limit: float) -> bool:
        return self.kl_divergence is not None and self.kl_divergence <= limit

    def judged(self, limit: float) -> "GateResult":
        return GateResult(**dict(self), max_kl_divergence=limit, passed=self.passes(limit))

    def __str__(self) -> str:
        rounded = "weights and activations" if self.activations_rounded else "weights alone"
        return (
            f"KL divergence {_figure(self.kl_divergence)}, top-1 agreement {self.top1_agreement:.1%}, "
            f"perplexity {_figure(self.perplexity)} (originally {_figure(self.original_perplexity)}), "
            f"on {self.tokens:,} tokens with {rounded} rounded"
        )


class GateResult(Quality):
    max_kl_divergence: float  # The limit that applied.
    passed: bool


def read_quality(artifacts: ArtifactStore, key: str) -> Quality:
    return Quality.model_validate_json(artifacts.read(key, QUALITY_FILE))


def refusal(kl_divergence: float | None, scheme: str, limit: float) -> str:
    gentler = "fp8, int8 or none" if scheme == "w4a16" else "fp8 or none" if scheme == "int8" else "none"
    if kl_divergence is None:
        return f"In {scheme} the model gives NaN or infinity. Set quantization to {gentler}."
    return (
        f"Quantization to {scheme} does too much damage: the KL divergence from the original is "
        f"{kl_divergence:.3g}, over the limit of {limit:g}. "
        f"Set quantization to {gentler}, or raise the setting max_kl_divergence."
    )


def _figure(value: float | None) -> str:
    return "unknown" if value is None else f"{value:.3g}" if value < 10 else f"{value:,.1f}"
