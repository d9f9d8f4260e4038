"""The variants that `tiltyard tune` tries: submissions that differ only in what a request can change."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

from pydantic import JsonValue

from tiltyard.chat.templates import PRESETS, Templates
from tiltyard.errors import InputError
from tiltyard.schema.hints import suggest
from tiltyard.schema.models import parse
from tiltyard.submissions.generation import GenerationParams
from tiltyard.submissions.kinds import Submission
from tiltyard.submissions.served_model import ServedModel

Grid = Mapping[str, Sequence[Any]]  # The values to try, by parameter.

PARAMETERS = (*GenerationParams.model_fields, "formatter")
_MOST_VARIANTS = 200


def parse_grid(options: Sequence[str]) -> Grid:
    """The grid of a command line, each of whose options is NAME=A,B."""
    grid: dict[str, list[str]] = {}
    for option in options:
        name, _, values = option.partition("=")
        if not all(listed := [value.strip() for value in values.split(",")]):
            raise InputError(f"--vary is {option}; it must be a name and values, as in temperature=0.7,1.0.")
        grid.setdefault(name.strip().removeprefix("generation_params."), []).extend(listed)
    return grid


def variations(submission: Submission, grid: Grid, where: str) -> Iterator[Submission]:
    """The submission with each combination of the grid's values. None has been checked yet."""
    if submission.is_logged:
        raise InputError(f"{where}: {submission.noun} cannot be tuned. Give it as the baseline.")
    for name, values in grid.items():
        if name not in PARAMETERS:
            raise InputError(f"{name} cannot be varied. {suggest(name, PARAMETERS)}")
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise InputError(f"The values of {name} are {values!r}; they must be a list of at least one.")
    if "formatter" in grid and not submission.has_weights:
        raise InputError(
            f"{where}: {submission.noun} formats its own prompts, so formatter cannot be varied."
        )
    for count, values in enumerate(product(*grid.values()), 1):
        if count > _MOST_VARIANTS:
            raise InputError(f"That is more than {_MOST_VARIANTS} variants of {where}. Vary fewer values.")
        yield _changed(submission, dict(zip(grid, values, strict=True)))


def _changed(submission: Submission, values: dict[str, Any]) -> Submission:
    changes = {}
    if "formatter" in values:
        document = {"model_repo": submission.model_label, "formatter": values.pop("formatter")}
        changes["formatter"] = parse(ServedModel, document, "--vary").formatter
    written = submission.generation_params.model_dump(exclude_unset=True)
    params = parse(GenerationParams, written | values, "--vary")
    if not params.temperature and params.best_of > 1:  # Every candidate would be the same.
        params = params.model_copy(update={"best_of": 1})
    return submission.model_copy(update=changes | {"generation_params": params})


def weights_of(submission: Submission) -> dict[str, JsonValue]:
    """What must be the same for two submissions to share a deployment, or an endpoint."""
    own = {"model_name", "generation_params", "formatter", "latency_limit"}
    return submission.model_dump(
        mode="json", exclude={**dict.fromkeys(own, True), "endpoint": {"all_params_written"}}
    )


def widest(variants: Sequence[Submission]) -> Submission:
    """A submission that asks as much of a replica as any of the variants does."""
    if not variants[0].has_weights:
        return variants[0]
    most = max(variants, key=lambda variant: variant.generation_params.candidates)
    limits = ("max_input_tokens", "max_output_tokens")
    sizes = {name: max(getattr(variant.generation_params, name) for variant in variants) for name in limits}
    return most.model_copy(update={"generation_params": most.generation_params.model_copy(update=sizes)})


def parameters_of(submission: Submission) -> dict[str, JsonValue]:
    """The value of each of `PARAMETERS`, with a preset formatter by its name."""
    document, formatter = submission.document(), getattr(submission, "formatter", None)
    names = [
        name for name, preset in PRESETS.items() if isinstance(formatter, Templates) and preset == formatter
    ]
    params = document["generation_params"]
    assert isinstance(params, dict)
    return params | {"formatter": names[0] if names else document.get("formatter")}
