"""Which kind of submission a document is, and what each kind makes of the others' fields."""

import pytest

from tiltyard.errors import InputError
from tiltyard.schema.models import from_store
from tiltyard.submissions.endpoint_model import EndpointModel
from tiltyard.submissions.kinds import kind_of, parse_submission
from tiltyard.submissions.served_model import ServedModel

ENDPOINT = {"url": "http://127.0.0.1:1/v1", "model": "m"}


@pytest.mark.parametrize(
    ("document", "kind", "label"),
    [
        ({"model_repo": "org/model"}, ServedModel, "org/model"),
        ({"model_repo": "org/model", "endpoint": None}, ServedModel, "org/model"),
        ({"Endpoint": ENDPOINT}, EndpointModel, "m"),
        ({"endpoint": ENDPOINT, "model_repo": "org/model", "engine": "AUTO"}, EndpointModel, "org/model"),
    ],
)
def test_a_document_is_of_the_kind_whose_tag_it_has(document, kind, label):
    submission = parse_submission(document, "s.yaml")
    assert (type(submission), submission.model_label) == (kind, label)


def test_an_endpoint_is_stored_without_a_repo_or_a_scheme():
    stored = parse_submission({"endpoint": ENDPOINT}, "s.yaml").model_dump()
    assert not stored.keys() & {"model_repo", "quantization", "formatter"}


def test_a_misspelt_tag_gets_a_hint():
    with pytest.raises(InputError, match=r"unknown field endpont\. Did you mean endpoint\?"):
        parse_submission({"endpont": ENDPOINT}, "s.yaml")


def test_an_endpoint_that_a_service_stored_with_its_reward_model_still_opens():
    row = {"model_repo": "m", "endpoint": ENDPOINT, "reward_repo": "org/reward", "quantization": "auto"}
    assert from_store(kind_of(row), row).repos == {}
    with pytest.raises(InputError, match=r"s\.yaml: reward_repo has no effect on an endpoint"):
        parse_submission(row, "s.yaml")


def test_a_stored_template_is_not_held_to_the_rules_for_a_new_one():
    row = {"model_repo": "org/model", "formatter": {"bot_template": "{bot_name}: {{message}}"}}
    assert from_store(ServedModel, row).formatter.bot_template == "{bot_name}: {{message}}"
    with pytest.raises(InputError, match=r"s\.yaml: formatter\.bot_template is .* no placeholder"):
        parse_submission(row, "s.yaml")
