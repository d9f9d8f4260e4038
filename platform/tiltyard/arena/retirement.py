"""The sequential test that a submission underperforms.

A gambler bets against the submission in each conversation, at even odds. If it is as good as its
opponents, the game is fair, and by Ville's inequality the gambler's stake grows twentyfold with a
chance of at most 5%, however long the game lasts. So the test may be repeated after every conversation.
"""

from collections.abc import Sequence

import numpy as np

FALSE_ALARM_RATE = 0.05
# The share of the stake that each of four gamblers risks. They suit win rates of 45, 40, 30 and 10%.
_BETS = np.array([0.1, 0.2, 0.4, 0.8])


def underperforms(scores: Sequence[float], bar: float = 0.5) -> bool:
    """Whether the scores show a win rate under `bar`, the rate at which the gambler's odds are fair.

    `scores` has one from 0 to 1 for each conversation, in an order fixed before they were known.
    """
    log_stakes = np.log1p(np.outer(_BETS, (bar - np.asarray(scores)) / (1 - bar))).cumsum(axis=1)
    log_target = -np.log(FALSE_ALARM_RATE)
    # The mean stake is costly to compute, and can reach the target only where the largest does.
    contenders = log_stakes[:, log_stakes.max(axis=0) >= log_target]
    return bool((np.logaddexp.reduce(contenders) - np.log(len(_BETS)) >= log_target).any())
