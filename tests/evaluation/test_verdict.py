"""The verdict and the controls that it rests on."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from support import figure

import contextrec as cr
from contextrec.evaluation import setups
from contextrec.evaluation.metric_table import NO_CONTEXT, SHUFFLED, MetricTable, Setup
from contextrec.evaluation.verdict import verdict
from contextrec.metrics.estimates import Metric
from contextrec.metrics.lists import Key

USERS = 200
NDCG = Key("ndcg", at=10)


def verdict_on(models):
    """The verdict on made-up metrics: for each model and segment, each user's NDCG with context and without."""
    table = MetricTable(seed=0)
    for model, segments in models.items():
        setup = Setup(model, "boost")
        controls = (setup._replace(control=NO_CONTEXT), setup._replace(control=SHUFFLED))
        for segment, (with_context, without) in segments.items():
            measured = {setup._replace(controls=controls): with_context, **dict.fromkeys(controls, without)}
            for measured_setup, values in measured.items():
                metric = Metric.over_users(np.arange(USERS), np.broadcast_to(values, USERS), USERS)
                table.add(measured_setup, [(NDCG._replace(segment=segment), metric)])
    return verdict(table, NDCG, [], has_context=True)


def hits(users):
    return (np.arange(USERS) < users).astype(float)


def test_context_is_judged_for_every_set_up_and_on_every_segment_that_it_changes():
    winner = {"all": (0.5, 0.4), "head": (0.3, 0.6), "tail": (0.2, 0.2)}
    lines = verdict_on({"winner": winner, "loser": {"all": (0.1, 0.2)}})
    effects = [[line.fields[name] for name in ("setup", "segment", "sign")] for line in lines if line.code == "effect"]
    assert effects == [["winner + boost", "all", 1], ["winner + boost", "head", -1], ["loser + boost", "all", -1]]
    assert any("On popular items, context harmed" in line for line in lines)
    assert [line.code for line in lines].count("too_few_cold_users") == 1


@pytest.mark.parametrize(
    ("with_context", "without", "words", "ending"),
    [
        (hits(150), hits(100), "helped", ", or +50.0%."),
        (hits(4)[::-1], hits(1), "no difference", ")."),  # +300%, and noise
        (1e-12, 0.0, "no difference", ")."),  # the same for every user, but nothing to speak of
        (hits(40), hits(1), "helped", ")."),  # clear, but one user's hit is no base for a percentage
    ],
)
def test_a_percentage_is_given_only_where_it_means_something(with_context, without, words, ending):
    effect = next(line for line in verdict_on({"model": {"all": (with_context, without)}}) if line.code == "effect")
    assert words in effect and effect.endswith(ending)


def test_the_fits_own_gains_are_labelled_and_unused_defaults_are_left_out(demo):
    notes = cr.evaluate(demo, "ease", split="random", novelty=0.9).notes
    codes = [note.code for note in notes]
    label, gain = codes.index("fit_notes"), codes.index("context_gain")
    assert label < gain and "not results" in notes[label] and notes[gain].startswith("Fit of ease + boost")
    assert "novelty_default" not in codes


def test_the_verdict_is_a_note_that_each_interface_spells_in_its_own_way(demo):
    verdict = cr.evaluate(demo, "toppop", None, split="random").verdict
    assert 'add `rerank="boost"`' in verdict
    assert "add --rerank boost" in pickle.loads(pickle.dumps(verdict)).for_command_line()
    assert [line.code for line in verdict.fields["lines"]] == ["best_setup", "comparison", "context_not_tested"]


@dataclass(frozen=True)
class Helped(cr.Model):
    """Stands for a model of any name that has help from elsewhere."""

    def fit(self, data, seed):
        return cr.EASE().fit(data, seed)

    def without_remotes(self):
        return cr.TopPop()


def test_any_model_that_offers_a_local_version_is_compared_with_it(demo):
    result = cr.evaluate(demo, Helped(), None, split="random")
    assert figure(result, "ndcg@10", "helped", versus="local (no remotes)").low > 0
    assert "For helped, the other domains helped" in result.verdict


def test_tune_reaches_the_set_up_and_its_controls(demo, monkeypatch):
    asked = []
    real_finish = setups.finish

    def finish(base, rerank, **options):
        asked.append(options["tune"])
        return real_finish(base, rerank, **options)

    monkeypatch.setattr(setups, "finish", finish)
    cr.evaluate(demo, Helped(), "filter", split="random", tune=False)
    assert asked == [False, False, False]
