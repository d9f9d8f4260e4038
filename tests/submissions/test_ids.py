import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiltyard.submissions.ids import service_name, submission_id


@pytest.mark.parametrize(
    ("repo", "version", "published"),
    [
        ("mistralai/Mistral-Nemo-Instruct-2407", 612, "mistralai-mistral-nem_93303_v612"),
        ("mistralai/Mistral-Small-24B-Base-2501", 70, "mistralai-mistral-smal_88026_v70"),
        ("ChaiML/02f4-69d4-linear-w01", 51, "chaiml-02f4-69d4-linear-w01_v51"),
        ("ChaiML/Henry-Cavill260304000002_sft", 1, "chaiml-henry-cavill2603_87433_v1"),
        ("ChaiML/cai-synth-v4_cosine-lr2e6g16", 1, "chaiml-cai-synth-v4-cos_97956_v1"),
    ],
)
def test_ids_are_those_on_chaiverses_pages(repo, version, published):
    assert submission_id(repo, version) == published


def test_an_id_of_exactly_32_characters_is_not_hashed():
    assert submission_id("a" * 29, 9) == "a" * 29 + "_v9"
    assert re.fullmatch(r"a+_\d+_v10", submission_id("a" * 29, 10))


def test_a_folder_goes_by_its_own_name():
    assert submission_id("/data/runs/_My Model.v2", 1) == "my-model-v2_v1"


def test_a_service_name_has_dashes_for_underscores():
    assert service_name("mistralai-mistral-nem_93303_v612") == "mistralai-mistral-nem-93303-v612"


@given(st.text(), st.integers(1, 10**6))
def test_any_repo_gives_an_id_that_is_safe_in_a_name_a_path_and_a_command(repo, version):
    assert re.fullmatch(r"[a-z0-9][a-z0-9_-]{2,31}", submission_id(repo, version))
