import pytest

from tiltyard.chat.reasoning import without_reasoning


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (" <think>\nHm.\n</think>\nYes. ", "Yes."),
        ("[THINK]Hm.[/think] <Thinking>Hm.</thinking>Yes.", "Yes."),
        ("<think>Hm.</think>Write </think> to end.", "Write </think> to end."),
        ("I <think> so.", "I <think> so."),
        ("<think>Hm.</thinking> Yes.", ""),
    ],
)
def test_only_the_reasoning_that_a_text_opens_with_is_dropped(text, answer):
    assert without_reasoning(text) == answer
