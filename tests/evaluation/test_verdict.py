"""The verdict and the controls that it rests on."""

import pickle
from dataclasses import dataclass

from support import figure

import contextrec as cr
from contextrec.evaluation import setups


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
