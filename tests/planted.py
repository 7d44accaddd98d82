"""Small data sets whose answers are known."""

import io

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linear_sum_assignment

from labelquorum.common.geometry import one_hot
from labelquorum.data.items import as_edges
from labelquorum.data.votes import Votes

TOPICS = {
    "sport": "goal match team coach league striker referee stadium tackle penalty season trophy",
    "food": "soup bread recipe oven garlic butter dinner flour pepper roast salad cheese",
    "space": "orbit rocket planet galaxy comet lunar telescope asteroid launch nebula star probe",
}


def blobs(sizes, width=16, gap=6.0, seed=0):
    """Gaussian classes of unit variance whose centres lie about `gap` from the origin, shuffled."""
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    centres = rng.normal(size=(len(sizes), width))
    centres *= gap / np.linalg.norm(centres, axis=1, keepdims=True)
    return (centres[truth] + rng.normal(size=(len(truth), width))).astype(np.float32), truth


def texts(per_topic=100, seed=0):
    rng, words = np.random.default_rng(seed), [topic.split() for topic in TOPICS.values()]
    truth = rng.permutation(np.repeat(np.arange(3), per_topic))
    return [" ".join([*rng.choice(words[k], 7), rng.choice(words[k - 1])]) for k in truth], truth


def graph(per_class=100, seed=0):
    """Three communities, and attributes too noisy to find them alone."""
    rng = np.random.default_rng(seed)
    attributes, truth = blobs([per_class] * 3, width=40, gap=1.8, seed=seed)
    chance = np.where(truth[:, None] == truth, 4, 0.15) / per_class
    return attributes, as_edges(np.argwhere(rng.random(chance.shape) < chance), len(truth)), truth


def flipped(labels, rate, seed, n_classes=None):
    """Symmetric noise: exactly a share `rate` of the labels moves to another class."""
    rng, n_classes = np.random.default_rng([seed, 1]), n_classes or labels.max() + 1
    wrong = rng.permutation(len(labels)) < rate * len(labels)
    return np.where(wrong, (labels + rng.integers(1, n_classes, len(labels))) % n_classes, labels)


def votes_of(n_classes, **labels):
    """From (N,) labels per source, where -1 abstains."""
    columns = {name: one_hot(column, n_classes) for name, column in labels.items()}
    return Votes.from_columns(columns, len(next(iter(labels.values()))), n_classes)


def matched_accuracy(labels, truth):
    labels = np.unique(labels, return_inverse=True)[1]
    together = sp.coo_array((np.ones(len(truth)), (labels, truth))).toarray()
    return together[linear_sum_assignment(together, maximize=True)].sum() / len(truth)


def images(per_class=30, seed=0):
    """PNG files of upright stripes, level stripes and plain noise, each in a random colour."""
    import PIL.Image

    rng, files = np.random.default_rng(seed), []
    truth = rng.permutation(np.repeat(np.arange(3), per_class))
    stripes = np.tile(np.arange(32) // 4 % 2, (32, 1))
    for label in truth:
        pattern = [stripes, stripes.T, np.full((32, 32), 0.5)][label][..., None]
        pixels = pattern * rng.uniform(150, 220, 3) + rng.uniform(0, 30, (32, 32, 3))
        PIL.Image.fromarray(pixels.astype(np.uint8)).save(file := io.BytesIO(), "PNG")
        files.append(file.getvalue())
    return files, truth
