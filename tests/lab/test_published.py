import numpy as np
import pytest

from undercut import InputError
from undercut.lab.inference import mean_interval
from undercut.lab.published import OurFigure, agreement, published_interval
from undercut.lab.study_file import PublishedFigure


def estimate(blocks):
    return OurFigure(blocks.mean(), mean_interval(blocks), len(blocks))


@pytest.mark.parametrize(
    ("published", "ours", "verdict"),
    [
        ({"value": 0.274, "ci": (0.195, 0.35)}, (0.3, (0.28, 0.32)), "matches"),
        ({"value": 1.48, "ci": (-1.5, 4.75)}, (1.48, (1.4, 1.5)), "uninformative"),
        ({"value": 6.99, "tolerance": 4}, (3.56, (2.5, 4.6)), "uninformative"),
        ({"value": 1.28, "tolerance": 4}, (1.3, (1, 2)), "uninformative"),
        ({"value": 1.28, "tolerance": 4}, (9, (8, 10)), "miss"),
        ({"value": 0.5, "tolerance": 0.1}, (0.68, (0.58, 0.78)), "miss"),
        ({"value": 0.5, "tolerance": 0.1}, (0.5, (-0.2, 1.2)), "uninformative"),
        ({"value": 0.5, "tolerance": 0.1}, (0.5, None), "uninformative"),
        ({"value": 0, "tolerance": 0.1, "baseline": 0.75}, (0.05, (0, 0.1)), "matches"),
        ({"value": 0.5}, (0.5, (0.4, 0.6)), None),
    ],
)
def test_a_figure_is_judged_by_both_intervals(published, ours, verdict):
    assert agreement(PublishedFigure(**published), OurFigure(*ours, blocks=25)) == verdict


def test_a_paper_with_fewer_blocks_has_a_wider_interval():
    ours = OurFigure(0.5, (0.4, 0.6), blocks=20)
    assert published_interval(PublishedFigure(value=1, blocks=5), ours) == pytest.approx((0.8, 1.2))


@pytest.mark.parametrize(("shift", "low", "high"), [(0, 0.03, 0.07), (2, 0.95, 1)])
def test_the_same_learner_misses_one_time_in_twenty_and_another_nearly_always(shift, low, high):
    rng = np.random.default_rng(1)
    papers = [PublishedFigure(value=rng.normal(9 + shift, 1, 5).mean(), blocks=5) for _ in range(1000)]
    misses = [agreement(paper, estimate(rng.normal(9, 1, 25))) == "miss" for paper in papers]
    assert low < np.mean(misses) <= high


@pytest.mark.parametrize("precision", [{"ci": (2, 3)}, {"ci": (0, 2), "blocks": 5}])
def test_a_precision_that_makes_no_sense_is_refused(precision):
    with pytest.raises(InputError, match="'ci'"):
        PublishedFigure.parse({"value": 1, **precision})
