"""What the operator sets: one YAML file, overridden by `TILTYARD_*` variables.

pydantic-settings would read the environment whenever settings are parsed, a request's or a sweep's too.
"""

import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, SecretStr

from tiltyard.errors import InputError
from tiltyard.files.documents import read_document
from tiltyard.files.locations import find_folder, hub_repo_of, locate, split_url
from tiltyard.schema.fields import Secret
from tiltyard.schema.hints import suggest
from tiltyard.schema.models import Form, parse
from tiltyard.settings.sections import SCORER_ROLES, ScorerRole
from tiltyard.settings.storage import VARIABLES
from tiltyard.settings.stored import StoredSettings

_PREFIX = "TILTYARD_"
# These say where Tiltyard's state or service is, not how it behaves.
_NOT_SETTINGS = (*VARIABLES, "TILTYARD_URL", "TILTYARD_KEY")


def _webhook_url(url: SecretStr | None) -> SecretStr | None:
    if url:
        split_url(url.get_secret_value(), "https://hooks.example.com/tiltyard")
    return url


class Settings(Form, StoredSettings):
    """The operator's settings, with their secrets. An unknown key is a mistake."""

    judge_key: Secret | None = Field(default=None, exclude=True)
    safety_key: Secret | None = Field(default=None, exclude=True)
    # Slack's and others' hold a secret in their path.
    webhook_url: Annotated[Secret, AfterValidator(_webhook_url)] | None = Field(default=None, exclude=True)

    @property
    def scorer_keys(self) -> dict[ScorerRole, SecretStr]:
        return {role: key for role in SCORER_ROLES if (key := getattr(self, f"{role}_key"))}


def read_settings(path: Path | None = None) -> Settings:
    values: dict[str, Any] = {}
    if path is not None:
        document = read_document(path)
        in_file = parse(Settings, {} if document is None else document, str(path))
        values = {name: getattr(in_file, name) for name in in_file.model_fields_set}

    variables = {_PREFIX + name.upper(): name for name in Settings.model_fields}
    for variable, value in os.environ.items():
        if not variable.startswith(_PREFIX) or variable in _NOT_SETTINGS or not value:
            continue
        if variable not in variables:
            hint = suggest(variable, [*variables, *_NOT_SETTINGS])
            raise InputError(f"The environment variable {variable} is not a setting. {hint}")
        name = variables[variable]
        values[name] = getattr(parse(Settings, {name: value}, variable), name)

    base, settings = path.parent if path else Path(), Settings.model_validate(values)
    for role in SCORER_ROLES:
        values |= _located_scorer(settings, role, base)
    if settings.reward_repo:
        values["reward_repo"] = hub_repo_of(settings.reward_repo, "The setting reward_repo")
    if settings.api_folders:
        values["api_folders"] = [_api_folder(folder, base) for folder in settings.api_folders]
    return Settings.model_validate(values)


def _api_folder(name: str, base: Path) -> str:
    if not (folder := find_folder(name, base)):
        raise InputError(f"The setting api_folders holds {name}, which is not a folder that exists.")
    return folder


def _located_scorer(settings: Settings, role: ScorerRole, base: Path) -> dict[str, str]:
    """The role's model setting with a folder made absolute, after checking that its settings fit together."""
    model, url, choice = f"{role}_model", f"{role}_url", settings.scorer(role)
    if getattr(settings, url) and not settings.names_scorer(role):
        raise InputError(f"The setting {url} needs {model}: the model's name at that endpoint.")
    if choice.by_rubric and not choice.model:
        raise InputError("The setting judge_by_rubric needs judge_model: a chat model's repo or folder.")
    # Whether a safety model can read a rubric is known only once its config has been read.
    if choice.rubric and not (choice.by_rubric if role == "judge" else choice.model):
        needed = "judge_url or judge_by_rubric"
        needed = needed if role == "judge" else f"safety_url, safety_model, {needed}"
        raise InputError(f"The setting {role}_rubric needs {needed}: only a chat model reads a rubric.")
    if choice.owner == role and choice.model and not choice.url:
        return {model: locate(choice.model, base, f"With no {url}, the setting {model}")}
    return {}
