"""The parts of a replica that can be measured without a GPU: its Python, its reward model, its cache hits."""

import asyncio
import io
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

from chats import Chat, Chats
from closed_loop import Send, closed_loop
from rounds import Options, alternating, keep, keep_figure
from servers import HERE, ON_GPU, replica
from shapes import NEMO, TINY
from sides import Reranked, WrongWork, messages_of, new_session
from tiltyard.chat.conversation import Conversation
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.chat.templates import CHAT_TEMPLATE, ChatTemplate
from tiltyard.chat.tokenizer import Tokenizer
from tiltyard.engines.engine import EngineConfig
from tiltyard.load.cache_forecast import forecast_cache
from tiltyard.serving.config import RewardConfig, ServingConfig
from tiltyard.settings.sections import with_headroom
from tiltyard.submissions.generation import GenerationParams

NAMES = ("replica_rate", "reward_rate", "moved_persona")
LongChats = Iterator[Iterable[Chat]]  # The turns of each. A user who ends one takes the next.
RELEASE = "871728a"
_PARAMS = GenerationParams(
    best_of=NEMO.best_of, max_input_tokens=NEMO.input_tokens, max_output_tokens=NEMO.output_tokens
)
_REWARD_WINDOW = with_headroom(_PARAMS.context_tokens)
_USERS, _SECONDS = 16, 20
_TURNS, _JOINED = 16, 6
_NO_SPINNING = {"OMP_WAIT_POLICY": "PASSIVE"}  # Or torch's idle threads would take a core from each side.
_REWARD_REQUESTS = 32 if ON_GPU else 1
_SCORE_TOLERANCE = 0.1 if ON_GPU else 1e-3  # bfloat16 puts each side up to 0.05 from float32's scores.


def compare(wanted: list[str], options: Options) -> None:
    from random_models import nemo_tokenizer, one_token_words

    tokenizer = nemo_tokenizer(NEMO.model.vocab_size)
    # Each comparison draws its own, so that its text does not depend on those that ran before it.
    new_chats = partial(Chats, list(one_token_words(tokenizer)), NEMO.input_tokens, NEMO.output_tokens)
    with tempfile.TemporaryDirectory() as folder:
        if "replica_rate" in wanted:
            work = (
                partial(_joined_chats, path)
                if (path := options.conversations)
                else partial(_random_chats, new_chats())
            )
            _replica_rate(tokenizer, work, Path(folder), options.rounds)
        if "reward_rate" in wanted:
            _reward_rate(tokenizer, new_chats(), Path(folder, "0.6B"), options.rounds)
    if "moved_persona" in wanted:
        _moved_persona(Tokenizer(tokenizer), new_chats())


def _replica_rate(tokenizer: Any, work: Callable[[], LongChats], folder: Path, rounds: int) -> None:
    from random_models import model_outline, write_reward

    model_outline(NEMO.model).config.save_pretrained(folder / "model")
    tokenizer.save_pretrained(folder / "model")
    narrow = replace(TINY.reward, vocab_size=NEMO.reward.vocab_size, max_position_embeddings=_REWARD_WINDOW)
    write_reward(narrow, tokenizer, folder / "reward")
    config = ServingConfig(
        model_name="model",
        params=_PARAMS,
        formatter=CHAT_TEMPLATE,
        engine=EngineConfig(
            name="transformers", folder=folder / "model", context_tokens=_PARAMS.context_tokens
        ),
        reward=RewardConfig(folder=folder / "reward", formatter=CHAT_TEMPLATE, max_tokens=_REWARD_WINDOW),
    )
    variables = {"ours": _NO_SPINNING, RELEASE: _NO_SPINNING | {"PYTHONPATH": str(_release(folder))}}
    rates = defaultdict[str, list[float]](list)
    for sides in alternating(list(variables), rounds):
        for side in sides:
            with replica(config, program="instant_replica.py", variables=variables[side]) as (url, key):
                rates[side].append(asyncio.run(_requests_a_second(side, Reranked(url, key), work())))
    _keep_rates("replica_rate", rates["ours"], rates[RELEASE])


def _random_chats(chats: Chats) -> LongChats:
    """A few turns of each, or the faster side would get longer chats."""
    return (islice(chats.long_chat(seed), _TURNS) for seed in count())


def _joined_chats(path: Path) -> LongChats:
    """Six conversations joined, from their middle turn on. None comes twice, as it would be cached."""
    conversations = read_conversations(path)
    for start in range(0, len(conversations) - _JOINED + 1, _JOINED):
        messages = [message for one in conversations[start : start + _JOINED] for message in one.chat_history]
        history = [{"sender": "user" if m.from_user else "Bot", "message": m.message} for m in messages]
        ends = [end for end, message in enumerate(messages, 1) if message.from_user]
        memory = conversations[start].memory
        yield [{"memory": memory, "chat_history": history[:end]} for end in ends[len(ends) // 2 :]]
    raise WrongWork(f"{path} has too few conversations to keep a replica busy for {_SECONDS} s.")


def _release(folder: Path) -> Path:
    """The source root of the release, from git."""
    done = subprocess.run(
        ["git", "archive", RELEASE, "platform"], cwd=HERE.parent, capture_output=True, check=False
    )
    if done.returncode:
        sys.exit(f"replica_rate needs a clone with the commit {RELEASE}. {done.stderr.decode()}")
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        archive.extractall(folder, filter="data")
    return folder / "platform"


async def _requests_a_second(name: str, side: Reranked, chats: LongChats) -> float:
    answers = []
    async with new_session() as session:

        def new_user(number: int) -> Send:
            turns = chain.from_iterable(chats)

            async def send() -> None:
                answers.append(await side.ask(session, next(turns)))

            return send

        async with closed_loop(new_user) as load:
            level = await load.level(_USERS, _SECONDS, replies=sys.maxsize)
    tokens = statistics.fmean(answer.input_tokens for answer in answers)
    print(f"  {name}: {level}, with prompts of {tokens:,.0f} tokens", flush=True)
    return level.rate


def _reward_rate(tokenizer: Any, chats: Chats, folder: Path, rounds: int) -> None:
    from random_models import write_reward
    from rerank import RewardModel
    from tiltyard.scorers.reward import load_reward

    write_reward(NEMO.reward, tokenizer, folder)
    ours = load_reward(folder, CHAT_TEMPLATE, _REWARD_WINDOW, ON_GPU, with_headroom(NEMO.output_tokens))
    plain = RewardModel(str(folder), "cuda" if ON_GPU else "cpu")

    def score_ours(requests: list[tuple[Chat, list[str]]]) -> list[list[float]]:
        prepared = [ours.prepare(Conversation.model_validate(chat), replies) for chat, replies in requests]
        return [scores.rewards for scores in ours.run(prepared)]

    def score_plainly(requests: list[tuple[Chat, list[str]]]) -> list[list[float]]:
        return [plain.score(plain.encode(messages_of(chat), replies)[1]) for chat, replies in requests]

    rates: dict[Callable[..., list[list[float]]], list[float]] = {score_ours: [], score_plainly: []}
    for score in rates:
        score([({"memory": "Warm", "chat_history": [{"sender": "user", "message": "up"}]}, ["a", "b"])])
    for number, sides in enumerate(alternating(list(rates), rounds)):
        prompts = islice(chats.new_prompts(number), _REWARD_REQUESTS)
        requests = [(chat, [chats.reply() for _ in range(NEMO.best_of)]) for chat in prompts]
        scores = []
        for score in sides:
            started = time.perf_counter()
            scores.append(list(chain(*score(requests))))
            rates[score].append(len(requests) / (time.perf_counter() - started))
        gap = max(abs(first - second) for first, second in zip(*scores, strict=True))
        print(
            f"  The scores span {max(scores[0]) - min(scores[0]):.2g}. The sides differ by up to {gap:.2g}."
        )
        if not gap <= _SCORE_TOLERANCE:
            sys.exit(f"The two sides' scores must be within {_SCORE_TOLERANCE}.")
    _keep_rates("reward_rate", *rates.values())


def _keep_rates(name: str, ours: list[float], theirs: list[float]) -> None:
    detail = f"{statistics.median(ours):.3g} requests/s against {statistics.median(theirs):.3g}."
    keep(name, [first / second for first, second in zip(ours, theirs, strict=True)], detail)


def _moved_persona(tokenizer: Tokenizer, chats: Chats) -> None:
    """The tokens computed for a turn with Mistral-Nemo's template, over those with `system_role: false`."""
    sets = {"short": chats.new_prompts, "long": lambda user: islice(chats.long_chat(user), 60, None)}
    computed = {}
    for length, step in (("short", 0.0), ("long", 0.0), ("long", 0.3)):
        conversations = [Conversation.model_validate(next(sets[length](user))) for user in range(10)]
        for system_role in (True, False):
            choice = ChatTemplate(name=CHAT_TEMPLATE, truncation_step=step, system_role=system_role)
            forecast = forecast_cache(conversations, choice, tokenizer, NEMO.input_tokens)
            assert forecast
            cost = computed[system_role] = forecast.current
            print(f"  {length} chats, {choice}: {cost.computed_tokens:.0f} of {cost.input_tokens:.0f} tokens")
    ratio = computed[True].computed_tokens / computed[False].computed_tokens
    keep_figure("moved_persona", ratio, ratio, ratio, "on long chats, in steps.")
