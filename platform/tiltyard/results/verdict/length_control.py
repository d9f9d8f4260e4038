"""Weights that remove a judge's length bias from a win rate.

Battles are grouped by how much the two lengths differ. In each group, those where the candidate was the
longer get the same total weight as those where it was the shorter. Whatever length gave it on one side,
length then takes from it on the other, and no model of the judge is needed. A group with only one side
says nothing, and gets no weight.
"""

import numpy as np

from tiltyard.arena.intervals import Floats

WORD_CHARS = 5  # A reply counts as the longer one only if it is longer by more than this.
_GROUP_WIDTH = 0.1  # In the logarithm of the ratio of the lengths.


def balancing_weights(ours: Floats, theirs: Floats) -> Floats:
    """A weight for each battle, from the candidate's and the baseline's reply lengths. No length is 0."""
    groups = np.ceil(np.log(np.maximum(ours, theirs) / np.minimum(ours, theirs)) / _GROUP_WIDTH).astype(int)
    # Battles of equal length are in group 0, and on both of its sides.
    longer, shorter = (np.bincount(groups, side)[groups] for side in (ours >= theirs, ours <= theirs))
    return np.asarray(2 * np.where(ours > theirs, shorter, longer) / (longer + shorter))
