import numpy as np
import pytest
from planted import flipped, matched_accuracy

from labelquorum.common.geometry import one_hot
from labelquorum.sources.align import align, merged_by_gold


def scrambled(labels, seed):
    return one_hot(
        np.random.default_rng(seed).permutation(labels.max() + 1)[labels], labels.max() + 1
    )


@pytest.mark.parametrize("seed", range(10))
def test_sources_get_one_meaning_whatever_their_ids_and_order(seed):
    rng = np.random.default_rng(seed)
    n_classes = rng.integers(2, 12)
    truth = rng.choice(n_classes, 2000, p=rng.dirichlet(np.full(n_classes, 10)))
    noisy = {f"s{m}": flipped(truth, rng.uniform(0.05, 0.3), seed + m) for m in range(4)}
    aligned = align({name: scrambled(labels, seed) for name, labels in noisy.items()}, n_classes)
    again = align(
        {name: scrambled(noisy[name], ord(name[1])) for name in reversed(noisy)}, n_classes
    )
    assert matched_accuracy(
        np.concatenate([aligned[name].argmax(1) for name in noisy]),
        np.concatenate([*noisy.values()]),
    ) == pytest.approx(1)
    assert all(np.array_equal(aligned[name], again[name]) for name in noisy)


def test_more_and_fewer_clusters_than_classes():
    truth = np.repeat([0, 1, 2], [300, 200, 100])
    split, merged = np.where(np.arange(600) < 120, 3, truth), truth.clip(max=1)
    clusterings = {"exact": truth, "split": split, "merged": merged}
    aligned = align({name: scrambled(labels, 1) for name, labels in clusterings.items()}, 3)
    assert np.array_equal(aligned["split"].argmax(1), truth)
    assert np.array_equal(aligned["merged"].argmax(1), merged)


def test_an_anchor_names_the_clusters():
    truth = np.repeat([0, 1, 2], [100, 200, 300])
    anchor = one_hot(np.where(np.arange(600) % 100 == 0, truth, -1), 3)
    assert np.array_equal(align({"a": scrambled(truth, 4)}, 3, anchor)["a"].argmax(1), truth)


def test_gold_gives_a_large_class_all_its_clusters():
    clusters = np.eye(3)[np.repeat([0, 1, 2], 10)]
    gold = np.zeros((30, 3))
    gold[[0, 1, 2, 10, 11, 12, 20, 21], 0] = gold[22, 2] = 1
    merged = merged_by_gold({"one": clusters}, gold)["one"]
    assert merged.argmax(1).tolist() == [0] * 20 + [2] * 10
