import numpy as np
import pytest

from labelquorum.uncertainty.drift import CHANCE, LEVELS, FittedSample


def rise(sample, points):
    return sample.rise((sample.novelty(points) >= LEVELS[:, None]).sum(1))


@pytest.mark.parametrize("kind", ["continuous", "discrete"])
def test_batches_like_the_fit_raise_no_alarm(kind):
    rng = np.random.default_rng(0)

    def draw(count):
        points = rng.normal(size=(count, 5)).astype(np.float32)
        return points if kind == "continuous" else np.sign(points)

    sample = FittedSample.of(draw(1500), 1500)
    assert min(rise(sample, draw(300))["p_value"] for _ in range(30)) > CHANCE
    assert rise(sample, sample.points)["excess"] == 0


def test_a_fifth_of_new_items_raises_one():
    rng = np.random.default_rng(0)
    fitted, batch = (rng.normal(size=(count, 5)).astype(np.float32) for count in (1500, 500))
    batch[:100, 0] += 6
    found = rise(FittedSample.of(fitted, 1500), batch)
    assert found["excess"] == pytest.approx(0.2, abs=0.04)
    assert found["p_value"] < CHANCE
