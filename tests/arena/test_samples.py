"""Prompts are known by their content, and a sample of them is fair."""

from hypothesis import given
from hypothesis import strategies as st

from tiltyard.arena.prompts import arena_prompts
from tiltyard.arena.samples import Draw
from tiltyard.chat.conversation import Conversation


def chat(*said, **fields):
    history = [dict(zip(("sender", "message"), line.split(": "), strict=True)) for line in said]
    return Conversation(chat_history=history, **fields)


def chats(numbers):
    return [chat("user: Hi", f"Bot: I am {n}", "user: Why?", "Bot: So.", "user: Oh.") for n in numbers]


@given(st.permutations(range(30)))
def test_a_log_that_is_shuffled_and_added_to_keeps_its_chats_in_their_order(numbers):
    def order(numbers):
        prompts = arena_prompts(chats([99, *numbers]), "f")  # The first has the greeting that they all share.
        return [prompt.chat.chat_history[1].message for prompt in prompts if prompt.is_first]

    old = order(range(10))
    assert [name for name in order(numbers) if name in old] == old


def test_the_first_prompts_are_from_every_depth_of_a_chat_alike():
    many = [chat(f"user: {n}", "Bot: Yes?", "user: No.") for n in range(4000)]
    openings = sum(prompt.id.turn == 1 for prompt in arena_prompts(many, "f")[:400])
    assert 160 < openings < 240


def test_a_prompt_is_what_the_model_is_given_and_nothing_else():
    def digest(one):
        return one.prompt_digests()[1]

    plain = digest(chat("user: Hi"))
    assert digest(chat("user: Hi", "Bot: Hello", tags=["new"], shared_ids=["1"])) == plain
    others = [chat("user: Hi", **{field: "Ann"}) for field in ("memory", "prompt", "bot_name", "user_name")]
    group = chat("user: Hi", "Ann: Hello", "Bob: Hey")
    assert len({plain, digest(chat("user: Hi!")), digest(group), *map(digest, others)}) == 7
    assert digest(group.up_to(1)) == digest(group)


def test_the_logged_reply_is_all_that_the_bot_itself_said_next():
    assert chat("user: Hi", "Bot: One", "Bot: Two", "user: Yes", "Bot: Three").reply_at(1) == "One\nTwo"
    assert chat("user: Hi", "user: Hello?", "Bot: One").reply_at(1) is None
    assert chat("user: Hi", "system: A note", "Bot: One").reply_at(1) is None
    group = chat("user: Hi", "Ann: One", "Bob: Two", "user: Bob?", "Bob: Three", bot_name="Ann")
    assert (group.reply_at(1), group.reply_at(4)) == ("One", None)


def test_a_tune_races_on_other_conversations_than_it_is_judged_on():
    draw = Draw(arena_prompts(chats(range(21)), "f"), 15, is_tune=True)
    raced, judged = ({prompt.conversation for prompt in half} for half in (draw.raced, draw.judged))
    assert (len(draw.raced), len(draw.judged), len(raced | judged), raced & judged) == (15, 15, 21, set())
