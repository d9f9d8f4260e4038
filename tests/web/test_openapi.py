"""The OpenAPI document."""

import json
import re

import pytest

from tiltyard.submissions.kinds import KINDS

SCHEMAS = "#/components/schemas/"


@pytest.fixture
def document(api):
    return api("/openapi.json")[1]


def test_both_submit_routes_take_every_kind_of_submission(document):
    for path in ("/models/submit", "/api/submissions"):
        body = document["paths"][path]["post"]["requestBody"]["content"]["application/json"]
        assert body["schema"] == {"$ref": f"{SCHEMAS}Submission"}
    kinds = document["components"]["schemas"]["Submission"]["anyOf"]
    assert kinds == [{"$ref": SCHEMAS + kind.__name__} for kind in KINDS]


def test_the_document_has_every_route_of_chaiverse_and_no_loose_reference(document):
    ends = ("", "/chat", "/deactivate", "/teardown", "/redeploy")
    expected = {
        "/models/submit",
        "/models/",
        "/leaderboard",
        "/latest_leaderboard",
        "/feedback/{submission_id}",
    }
    assert expected | {f"/models/{{submission_id}}{end}" for end in ends} <= set(document["paths"])
    used = set(re.findall(rf"{SCHEMAS}([\w-]+)", json.dumps(document)))
    assert used == set(document["components"]["schemas"]) >= {"Submission", "Conversation", "Record"}


def test_every_route_but_the_health_check_is_marked_as_taking_a_key(document):
    operations = [
        (path, operation) for path, item in document["paths"].items() for operation in item.values()
    ]
    unmarked = [path for path, operation in operations if operation.get("security") != [{"key": []}]]
    assert unmarked == ["/health"]
