"""The Ray Serve application of one model, for `serve run`. It needs no driver and no store."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import ray

from tiltyard.artifacts.sources import fetch
from tiltyard.errors import InputError
from tiltyard.lifecycle.preflight.planning import preflight
from tiltyard.serving.chat import chat_application
from tiltyard.settings.operator import read_settings
from tiltyard.submissions.ids import slug
from tiltyard.submissions.reading import read_submission
from tiltyard.submissions.served_model import require_weights_of


def standalone_application(model: str, config: Path | None) -> Any:
    """An application that serves the submission's weights without quantizing them."""
    import torch

    gpus = int(ray.cluster_resources().get("GPU", 0)) if ray.is_initialized() else torch.cuda.device_count()
    settings = read_settings(config).for_hardware(gpus)
    submission = require_weights_of(read_submission(model, settings))
    if submission.quantization not in ("auto", "none"):
        raise InputError(
            f"{model}: quantization is {submission.quantization}, but this serves weights as they are. "
            "Run the submission, then serve the submission.yaml that `tiltyard export` writes."
        )
    unquantized = submission.model_copy(update={"quantization": "none"})
    plan = preflight(unquantized, settings, partial(print, file=sys.stderr))
    if plan.model.source.is_adapter:
        raise InputError(f"{model} is an adapter. Merge it into its base: `tiltyard quantize --scheme none`.")
    folders = [fetch(recipe.source, submission.token) for recipe in plan.recipes]
    name = slug(submission.model_name or submission.model_repo)
    return chat_application(plan.serving_config(name, settings, folders), name)
