"""The scorers behind stored battles and safety checks. The store knows only their fingerprints."""

from tiltyard.errors import InputError
from tiltyard.scorers.identity import Scorer
from tiltyard.store.queries import Queries


def add_scorer(store: Queries, scorer: Scorer) -> None:
    store.arena.add_scorer(scorer.fingerprint, scorer.model_dump(mode="json"))


def stored_scorer(store: Queries, fingerprint: str) -> Scorer:
    return Scorer.model_validate(store.arena.scorer(fingerprint))


def stored_judges(
    store: Queries, *submission_ids: str | None, conversations: str | None = None
) -> list[Scorer]:
    """The judges of all battles, or of a submission's, a pair's or a set's. The last to judge is first."""
    fingerprints = store.arena.judges(*submission_ids, conversations=conversations)
    return [stored_scorer(store, fingerprint) for fingerprint in fingerprints]


def stored_classifiers(store: Queries, submission_id: str) -> list[Scorer]:
    """The safety classifiers that have read a submission's replies. The last to do so is first."""
    return [stored_scorer(store, fingerprint) for fingerprint in store.arena.safety_scorers(submission_id)]


def pick_judge(judges: list[Scorer], wanted: str | None) -> Scorer | None:
    """The judge with this model or fingerprint. If none is wanted, the first."""
    found = [judge for judge in judges if wanted in (None, judge.model, judge.fingerprint)]
    if wanted and len(found) != 1:
        problem = (
            "is more than one judge; give a fingerprint" if found else "has judged none of these battles"
        )
        raise InputError(f"{wanted} {problem}. The judges are: {'; '.join(map(str, judges)) or 'none yet'}.")
    return found[0] if found else None
