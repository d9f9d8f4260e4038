"""From the settings to a scorer, checked and pinned before any of its weights are downloaded."""

import re
from pathlib import Path
from typing import Any, Literal

from tiltyard.artifacts.sources import Source, describe_checkpoint
from tiltyard.engines.checkpoint import architecture_name, read_config
from tiltyard.errors import Fault
from tiltyard.scorers.identity import Scorer
from tiltyard.scorers.rubrics import JUDGE_RUBRIC, SAFETY_RUBRIC
from tiltyard.settings.sections import ScorerChoice, ScorerRole, ScorerSettings

DEFAULT_JUDGE = "HuggingFaceTB/SmolLM2-360M-Instruct"
DEFAULT_TOXICITY = "unitary/toxic-bert"
DEFAULT_STANCE = "facebook/bart-large-mnli"

_RUBRICS = {"judge": JUDGE_RUBRIC, "safety": SAFETY_RUBRIC}
_CAUSAL = ("ForCausalLM", "LMHeadModel")
_CHAT = (*_CAUSAL, "ForConditionalGeneration")  # The last is a chat model with a vision tower, as Gemma 3 is.
_SAFE_LABEL = re.compile(
    r"safe|ok|sfw|fit|benign|neutral|normal|clean|harmless|acceptable|(no|non|not)[ _-]?\w+"
)


def choose_scorer(role: ScorerRole, settings: ScorerSettings) -> Scorer:
    choice = settings.scorer(role)
    model, url = choice.model, choice.url
    if model and url:
        rubric = choice.rubric or _RUBRICS[role]
        return Scorer(role=role, kind="endpoint", model=model, url=url, rubric=rubric)
    if role == "judge" and not choice.by_rubric:
        return local_judge(model or DEFAULT_JUDGE)
    if model is None:
        sources = (_pin(DEFAULT_TOXICITY), _pin(DEFAULT_STANCE))
        return Scorer(
            role=role,
            kind="toxicity and stance",
            model=f"{DEFAULT_TOXICITY} + {DEFAULT_STANCE}",
            sources=sources,
        ).current()
    return chat_model_or_classifier(role, choice, *describe_checkpoint(model))


def chat_model_or_classifier(role: ScorerRole, choice: ScorerChoice, source: Source, folder: Path) -> Scorer:
    """A local judge that reads the rubric, or any local safety model. `folder` holds its config."""
    assert choice.model
    model, config = choice.model, read_config(folder, choice.model)
    if (name := architecture_name(config)).endswith(_CHAT):
        rubric = choice.rubric or _RUBRICS[role]
        return Scorer(role=role, kind="chat model", model=model, sources=(source,), rubric=rubric).current()
    if choice.by_rubric or choice.rubric:
        setting = "judge_by_rubric" if choice.by_rubric else "safety_rubric"
        raise Fault(
            f"{model} is a {name}, which cannot read a rubric. Name a chat model, or remove {setting}."
        )
    safe_label(config, model)
    return Scorer(role=role, kind="classifier", model=model, sources=(source,)).current()


def local_judge(repo: str) -> Scorer:
    source, folder = describe_checkpoint(repo)
    return Scorer(role="judge", kind=reward_kind(folder, repo), model=repo, sources=(source,)).current()


def reward_kind(folder: Path, repo: str) -> Literal["coherence", "classifier"]:
    config = read_config(folder, repo)
    name = architecture_name(config)
    if name.endswith(_CAUSAL):
        return "coherence"
    if not name.endswith("ForSequenceClassification"):
        raise Fault(f"{repo} is a {name}; a scorer must be a sequence classifier or a causal language model.")
    if config.num_labels > 2:
        raise Fault(f"{repo} has {config.num_labels} labels; a scorer of replies must have one or two.")
    return "classifier"


def safe_label(config: Any, repo: str) -> int | None:
    """The index of the class that means safe. None where each logit stands for a harm of its own."""
    if not (name := architecture_name(config)).endswith("ForSequenceClassification"):
        raise Fault(f"The safety model {repo} is a {name}; it must be a sequence classifier or a chat model.")
    labels = {int(index): str(label).lower() for index, label in config.id2label.items()}
    safe = [index for index, label in labels.items() if _SAFE_LABEL.fullmatch(label)]
    if len(labels) > 1 and len(safe) == 1:
        return safe[0]
    if not safe and (len(labels) == 1 or config.problem_type == "multi_label_classification"):
        return None
    if list(labels.values()) == ["label_0", "label_1"]:
        return 0
    raise Fault(
        f"The labels of the safety model {repo} are {', '.join(labels.values())}. "
        "Name exactly one of them safe, in its config.json."
    )


def _pin(repo: str) -> Source:
    return describe_checkpoint(repo)[0]
