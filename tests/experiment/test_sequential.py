"""The statistics of experiments, on seeded traffic with a look after every batch."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, stats
from traffic import KINDS, Traffic

from contextrec.experiment import sequential
from contextrec.experiment.design import Design
from contextrec.experiment.sequential import Sample
from contextrec.experiment.verdict import judge

HALVES = {"v0": 0.5, "v1": 0.5}


def sample(*groups):
    """From triples of lists, clicks, and the number of users who have just those."""
    return Sample.of(*zip(*groups, strict=True))


def last_look(traffic, seed=0):
    *_, samples = traffic.samples(seed)
    return samples


@pytest.mark.parametrize("variance", [0, 30, 5000])
def test_the_boundary_is_where_the_mixture_of_likelihood_ratios_reaches_one_over_alpha(variance):
    total = sequential.boundary(variance, alpha=0.05)
    prior = stats.norm(scale=sequential.MIXTURE_VARIANCE**-0.5)
    mixture, _ = integrate.quad(
        lambda x: np.exp(x * total - x**2 * variance / 2) * prior.pdf(x), -3, 3, points=[0, 0.1]
    )
    assert mixture == pytest.approx(20)


@pytest.mark.parametrize("kind", KINDS)
def test_equal_variants_are_called_different_in_at_most_one_run_of_twenty(kind):
    runs = 100
    assert sum(KINDS[kind].ever_differs(seed) for seed in range(runs)) <= 0.05 * runs


def test_a_usual_test_by_list_fails_on_the_same_traffic():
    def fooled(samples):
        first, second = samples.values()
        variance = first.rate / first.total_lists + second.rate / second.total_lists
        return abs(first.rate - second.rate) > 1.96 * variance**0.5

    assert np.mean([any(map(fooled, Traffic().samples(seed))) for seed in range(40)]) > 0.3


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.34, 0.33, 0.33)])
def test_a_lift_of_a_fifth_is_found(shares):
    traffic = Traffic(shares=shares, lift=0.2, users=10_000 * len(shares), looks=30)
    assert [traffic.first_winner(seed) for seed in range(10)] == [f"v{len(shares) - 1}"] * 10


def test_the_intervals_hold_the_truth_at_every_look():
    def misses(samples):
        rate = sequential.rate_estimate(samples["v0"], alpha=0.05)
        lift = sequential.lift_estimate(samples["v0"], samples["v1"], alpha=0.05)
        return not (rate.low <= 0.1 <= rate.high and lift.low <= 0.2 <= lift.high)

    traffic = Traffic(lift=0.2, looks=8, lists_per_look=1.5)
    assert sum(any(map(misses, traffic.samples(seed))) for seed in range(30)) <= 3
    rate = sequential.rate_estimate(last_look(traffic)["v0"], alpha=0.05)
    assert rate.high - rate.low < 0.03


@pytest.mark.parametrize("heavy", [(5000, 5000, 1), (1, 5000, 1), (5000, 0, 1), (40, 200, 3)])
@pytest.mark.parametrize("share", [0.5, 0.01])
def test_heavy_users_do_not_make_a_winner(heavy, share):
    def usual(share):
        return [(2, 0, 8000 * share), (2, 1, 2000 * share)]

    samples = {"v0": sample(*usual(1 - share)), "v1": sample(*usual(share), heavy)}
    verdict = judge(samples, {"v0": 1 - share, "v1": share})
    assert verdict.text.code == "no_winner_yet"


def test_a_crawler_does_not_hide_a_winner():
    samples = {"v0": sample((1, 0, 900), (1, 1, 100)), "v1": sample((1, 0, 750), (1, 1, 250), (10**6, 0, 1))}
    assert judge(samples, HALVES).winner == "v1"


def test_one_user_sets_no_upper_limit_on_a_rate():
    assert sequential.rate_estimate(sample((50, 20, 1)), alpha=0.05) == sequential.Estimate(0.4, 0, None)


def test_a_winner_must_beat_every_other_variant():
    good, poor = sample((1, 0, 700), (1, 1, 300)), sample((1, 0, 900), (1, 1, 100))
    verdict = judge({"a": poor, "b": good, "c": good}, dict.fromkeys("abc", 1 / 3))
    assert verdict.winner is None and verdict.text.endswith("Clearly behind b: a.")


def test_a_split_that_is_off_withholds_the_verdict():
    samples = {"v0": sample((1, 0, 4900), (1, 1, 600)), "v1": sample((1, 0, 3500), (1, 1, 1000))}
    verdict = judge(samples, HALVES)
    assert verdict.split_is_off and verdict.winner is None and "v0 has 55.0% in place of 50.0%" in verdict.text
    assert judge(samples, {"v0": 0.55, "v1": 0.45}).winner == "v1"


def test_the_users_that_a_verdict_is_said_to_need_do_bring_one():
    so_far = {"v0": sample((1, 0, 900), (1, 1, 100)), "v1": sample((1, 0, 880), (1, 1, 120))}
    planned = 2000 + judge(so_far, HALVES).users_needed
    traffic = Traffic(lift=0.2, users=planned, looks=1, lists_per_look=0, appetite_spread=0)
    assert 0.7 <= np.mean([traffic.first_winner(seed) == "v1" for seed in range(100)]) <= 0.9
    assert replace(traffic, users=planned // 10).first_winner(0) is None


def test_users_are_divided_by_the_split_whatever_the_order_of_the_files():
    design = Design.of([Path("b.crec"), Path("x/a.crec")], [9, 1])
    users = [str(user) for user in range(10_000)]
    dealt = [design.variant_of(user, shuffle=0) for user in users]
    assert stats.binomtest(dealt.count("a"), len(users), 0.1).pvalue > 0.01
    reordered = Design.of([Path("a.crec"), Path("b.crec")], [10, 90])
    assert dealt == [reordered.variant_of(user, shuffle=0) for user in users]

    in_a = [user for user, variant in zip(users, dealt, strict=True) if variant == "a"]
    widened = Design.of([Path("b.crec"), Path("a.crec")])
    assert {widened.variant_of(user, shuffle=0) for user in in_a} == {"a"}
    stayed = [design.variant_of(user, shuffle=1) for user in in_a].count("a")
    assert stats.binomtest(stayed, len(in_a), 0.1).pvalue > 0.01
