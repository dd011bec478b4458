"""The scores of predictions, straight from their definitions. `probs` has a column for each state."""

import numpy as np


def log_loss(truth, probs):
    """For two states, `probs` may be just that of the second."""
    truth, probs = np.asarray(truth, int), np.asarray(probs, float)
    if probs.ndim == 1:
        probs = np.column_stack([1 - probs, probs])
    return -np.log(probs[np.arange(len(truth)), truth]).mean()


def accuracy(truth, probs):
    return np.mean(probs.argmax(axis=1) == np.asarray(truth))


def brier(truth, probs):
    """With two states, only the error of the second counts."""
    errors = (probs - np.eye(probs.shape[1])[np.asarray(truth, int)]) ** 2
    return errors[:, 1].mean() if probs.shape[1] == 2 else errors.sum(axis=1).mean()


def auc(truth, probs):
    """The chance that a case of a state scores higher for it than another case, where a tie counts half.

    With more than two states it is the mean over the states.
    """
    truth, chances = np.asarray(truth), []
    for state in [1] if probs.shape[1] == 2 else range(probs.shape[1]):
        gaps = np.subtract.outer(probs[truth == state, state], probs[truth != state, state])
        chances.append((np.sign(gaps).mean() + 1) / 2)
    return np.mean(chances)
