"""Simulated traffic for the statistics of experiments. The tests run it small, and a benchmark runs it large."""

from dataclasses import dataclass

import numpy as np

from contextrec.experiment.sequential import Sample
from contextrec.experiment.verdict import differences, judge


@dataclass(frozen=True)
class Traffic:
    """Users who arrive over time and keep coming back. They differ in how often, and in how readily they click."""

    shares: tuple = (0.5, 0.5)
    lift: float = 0.0
    """Of the last variant."""
    users: int = 4000
    looks: int = 40
    click_rate: float = 0.1
    activity_spread: float = 1.0
    """The sigma of a log-normal distribution, as is the next."""
    appetite_spread: float = 0.7
    lists_per_look: float = 0.3
    all_at_once: bool = False
    bots: int = 0

    def samples(self, seed):
        """Yield the users of each variant, as they stand after each batch."""
        random = np.random.default_rng(seed)
        variant = random.choice(len(self.shares), self.users, p=self.shares)
        arrival = random.integers(1 if self.all_at_once else self.looks, size=self.users)
        activity = self.lists_per_look * _with_mean_one(random, self.activity_spread, self.users)
        appetite = self.click_rate * _with_mean_one(random, self.appetite_spread, self.users)
        appetite[variant == len(self.shares) - 1] *= 1 + self.lift
        activity[: self.bots] = 500
        appetite[: self.bots] = random.choice([0, 1], self.bots)
        lists, clicks = np.zeros((2, self.users), np.int64)
        for look in range(self.looks):
            new_lists = random.poisson(activity * (arrival <= look)) + (arrival == look)
            lists += new_lists
            clicks += random.poisson(new_lists * appetite)
            members = {f"v{index}": (variant == index) & (lists > 0) for index in range(len(self.shares))}
            yield {name: Sample.of(lists[own], clicks[own], np.ones(own.sum())) for name, own in members.items()}

    def ever_differs(self, seed):
        return any(differences(samples) for samples in self.samples(seed))

    def first_winner(self, seed):
        """The first variant to be called the winner, if any."""
        shares = {f"v{index}": share for index, share in enumerate(self.shares)}
        verdicts = (judge(samples, shares) for samples in self.samples(seed) if differences(samples))
        return next((verdict.winner for verdict in verdicts if verdict.winner), None)


def _with_mean_one(random, spread, size):
    return random.lognormal(-(spread**2) / 2, spread, size)


KINDS = {
    "Users arrive and return": Traffic(),
    "Very uneven users": Traffic(activity_spread=2.0, appetite_spread=1.2),
    "Five bots with 500 lists a batch": Traffic(bots=5),
    "A 90/10 split": Traffic(shares=(0.9, 0.1)),
    "Four variants": Traffic(shares=(0.25,) * 4),
    "300 like users who return without end": Traffic(
        users=300, looks=200, all_at_once=True, lists_per_look=10, activity_spread=0, appetite_spread=0
    ),
}
