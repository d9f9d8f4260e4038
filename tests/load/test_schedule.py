from itertools import pairwise
from statistics import fmean, stdev

import pytest

from tiltyard.chat.conversation import Conversation
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.chat.formatter import make_formatter
from tiltyard.chat.templates import Templates
from tiltyard.chat.truncation import truncate
from tiltyard.load.generator import place_actors
from tiltyard.load.prompts import Traffic, choose_prompts
from tiltyard.load.schedule import DRAIN_REQUESTS, closed_loop, open_loop

ALTERNATING = Conversation(
    chat_history=[{"sender": ("user", "Bot")[n % 2], "message": "x"} for n in range(200)]
)


def sequence(count):
    return [(number // 3, number) for number in range(1 + count + DRAIN_REQUESTS)]


def test_prompts_stand_at_even_quantiles_of_length():
    assert sorted(len(p.chat_history) // 2 for p in choose_prompts([ALTERNATING], 5)) == [10, 30, 50, 70, 90]


@pytest.mark.parametrize(("requests", "batch_size", "actors"), [(10, 3, 2), (5, 5, 8), (200, 1, 2)])
def test_every_batch_size_measures_the_same_requests_and_leaves_no_lane_idle(requests, batch_size, actors):
    schedules = closed_loop(sequence(requests), batch_size, actors)
    lanes = [lane for schedule in schedules for lane in schedule.lanes]
    measured = [[turn for chat in lane.chats for turn in chat][1 : 1 + lane.measured] for lane in lanes]
    assert (len(schedules), len(lanes), all(measured)) == (min(actors, batch_size), batch_size, True)
    assert sorted(turn for turns in measured for turn in turns) == list(range(1, requests + 1))


@pytest.mark.parametrize(("kind", "spread"), [("poisson", 1), ("even", 0)])
def test_the_actors_together_make_the_rate_with_the_gaps_of_its_kind(kind, spread):
    arrivals = sorted(
        arrival for schedule in open_loop(sequence(2000), 20, kind, 0.5, 3) for arrival in schedule.arrivals
    )
    phases = [phase for _, phase in arrivals]
    assert (phases.index("measured"), phases.count("measured")) == (60, 2000)
    gaps = [later - earlier for (earlier, _), (later, _) in pairwise(arrivals[59:2060])]
    assert (fmean(gaps), stdev(gaps) * 20) == (pytest.approx(1 / 20), pytest.approx(spread, abs=0.1))


@pytest.mark.parametrize(
    "conversations",
    [
        read_conversations(),
        [ALTERNATING],
        [Conversation(chat_history=[{"sender": "user", "message": "Hello"}])],
    ],
    ids=["starter", "letters", "one message"],
)
def test_a_cold_prompt_fills_the_window_and_its_turns_alternate_from_the_user(tokenizer, conversations):
    for _, prompt in Traffic.of("cold", conversations, 300).turns(25):
        assert truncate(prompt, make_formatter(Templates(), tokenizer), tokenizer, 300).was_cut
        *earlier, last = ((turn.role, turn.speaker) for turn in prompt.turns())
        assert (earlier, last) == ([("user", ""), ("assistant", "")] * (len(earlier) // 2), ("user", ""))


def test_only_the_users_own_conversations_are_replayed_by_default_and_a_few_turns_from_the_middle():
    assert Traffic.of(None, read_conversations(), 64).kind == "cold"
    assert [len(prompt.chat_history) for _, prompt in Traffic.of(None, [ALTERNATING], 64).turns(2)] == [
        99,
        101,
    ]


@pytest.mark.parametrize(
    ("host", "spreads"),
    [
        ("127.0.0.1", False),
        ("localhost", False),
        ("[::1]", False),
        ("192.0.2.7", True),
        ("llm.example", True),
    ],
)
def test_actors_spread_over_the_live_nodes_unless_only_the_head_can_reach_the_server(host, spreads):
    nodes = [
        {"NodeID": name, "NodeManagerAddress": address, "Alive": name != "lost", "Resources": resources}
        for name, address, resources in [
            ("second", "10.0.0.3", {"GPU": 1}),
            ("lost", "10.0.0.1", {}),
            ("head", "10.0.0.9", {"CPU": 2, "node:__internal_head__": 1}),
            ("first", "10.0.0.2", {"GPU": 1}),
        ]
    ]
    expected = ["head", "first", "second", "head"] if spreads else ["head"] * 4
    assert [node["NodeID"] for node in place_actors(f"http://{host}:8000/v1", 4, nodes)] == expected
