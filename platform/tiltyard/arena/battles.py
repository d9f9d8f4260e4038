"""Having the judge compare stored replies."""

from collections.abc import Sequence

from tiltyard.arena.pairing import Contestant
from tiltyard.arena.prompts import Prompt
from tiltyard.scorers.judges import Judge, Judgement
from tiltyard.store.arena import ArenaStore
from tiltyard.store.arena_rows import Battle


class Battles:
    """One submission's battles under one judge. None is fought twice.

    With `rereads`, a stored battle is put to the judge's stored answers again, and corrected if they differ.
    """

    def __init__(self, store: ArenaStore, judge: Judge, own: Contestant, rereads: bool = False) -> None:
        self._store, self._judge, self._own, self._rereads = store, judge, own, rereads
        self._fingerprint = judge.scorer.fingerprint
        self._scores = {(b.prompt, b.right_id): b.score for b in store.battles(own.id, self._fingerprint)}

    async def fight(self, prompt: Prompt, opponents: Sequence[Contestant]) -> list[float | None]:
        """The submission's score against each opponent on this prompt. None where it is unreadable."""
        due = [rival for rival in opponents if self._rereads or (prompt.id, rival.id) not in self._scores]
        if due:
            pairs = [(self._own.replies[prompt.id], rival.replies[prompt.id]) for rival in due]
            judgements = await self._judge.compare(prompt.request, pairs)
            self._store_battles([self._battle(prompt, *pair) for pair in zip(due, judgements, strict=True)])
        return [self._scores[prompt.id, opponent.id] for opponent in opponents]

    def _battle(self, prompt: Prompt, opponent: Contestant, judgement: Judgement) -> Battle:
        return Battle(
            judge=self._fingerprint,
            prompt=prompt.id,
            left_id=self._own.id,
            right_id=opponent.id,
            score=judgement.score,
            left_length=len(self._own.replies[prompt.id]),
            right_length=len(opponent.replies[prompt.id]),
            order_mattered=judgement.order_mattered,
            margin=judgement.margin,
            reasons=tuple(zip((self._own.id, opponent.id), judgement.reasons, strict=False)),
        )

    def _store_battles(self, battles: Sequence[Battle]) -> None:
        self._store.add_battles([new for new in battles if (new.prompt, new.right_id) not in self._scores])
        for battle in battles:
            if self._scores.get((battle.prompt, battle.right_id), battle.score) != battle.score:
                self._store.correct_battle(battle)
            self._scores[battle.prompt, battle.right_id] = battle.score
