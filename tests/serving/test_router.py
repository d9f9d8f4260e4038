import pytest

from tiltyard.chat.conversation_files import read_conversations
from tiltyard.serving.router import overloaded_last, session_of


def test_all_turns_of_a_chat_have_one_session_which_no_other_chat_has():
    sessions = [{session_of(c.up_to(n), None) for n in c.prompt_lengths()} for c in read_conversations()]
    assert {len(ids) for ids in sessions} == {1}
    assert len(set.union(*sessions)) == len(sessions)


@pytest.mark.parametrize(
    ("loads", "order"),
    [([0, 0], [0, 1]), ([1, 0], [0, 1]), ([2, 0], [1, 0]), ([12, 9], [0, 1]), ([30, 30, 3], [2, 0, 1])],
)
def test_a_replica_loses_its_sessions_only_when_it_is_well_over_the_mean(loads, order):
    assert overloaded_last(loads) == order
