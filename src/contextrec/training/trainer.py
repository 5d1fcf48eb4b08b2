"""From a data set and settings to a fitted model. One trainer serves several re-rankers with one fit."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import cast

from contextrec.context.boost import Boost, ContextBoost
from contextrec.context.filter import Filter, RuleFilter
from contextrec.context.rules import Mining, mine, why_no_rules
from contextrec.data.corpus import Corpus
from contextrec.data.dataset import Dataset, LiveSources
from contextrec.domains.model import CrossDomain
from contextrec.errors import DataError
from contextrec.models.base import Model
from contextrec.models.blend import Blend
from contextrec.models.toppop import SameForAll, TopPop
from contextrec.progress import track
from contextrec.ranking.fitted import Fitted
from contextrec.ranking.new_items import NewItems
from contextrec.ranking.novelty import Novelty
from contextrec.ranking.ranker import Ranker
from contextrec.training.auto import SECONDS_PER_CELL, Auto, Choice, choose, half_lives
from contextrec.training.budget import check_memory
from contextrec.training.climbing import lead
from contextrec.training.domains import choose_with_domains
from contextrec.training.tuning import NONE, Tuned, fit_boost, habit_weight, new_item_weight, rescaled, tune
from contextrec.training.validation import Validation

SOME_REPEATS, MOSTLY_REPEATS = 0.1, 0.5
BY_FANS = TopPop(positive=True, people=True)


class Trainer:
    def __init__(
        self, data: Dataset, model: Model | Auto, seed: int, spread: Callable[[float | None], Corpus] | None = None
    ) -> None:
        """With `spread`, `data` is only a sample to tune on, and `spread(half_life)` gives all the events."""
        if not len(data):
            raise DataError("There are no events to fit on.")
        self._asked, self._seed, self._choice = model, seed, None
        if isinstance(model, Auto):
            self._choice = choose(data, model, seed)
        elif isinstance(model, CrossDomain) and model.method == "auto":
            self._choice = choose_with_domains(data, model, seed)
        if self._choice:
            model = self._choice.model
            data = replace(data, half_life=self._choice.half_life) if self._choice.half_life else data
        assert isinstance(model, Model)
        check_memory(model, data)
        self.data, self._model, self._sampled_model = data, model, model
        self.whole = whole = spread(data.half_life) if spread else data
        scorer = model.fit(cast(Dataset, whole), seed)
        if spread and self._choice and isinstance(model, Blend):
            self._model, scorer = rescaled(model, scorer, self._choice.validation, seed)
        fallback = scorer if isinstance(scorer, SameForAll) else BY_FANS.fit(whole, seed)
        self._plain = Ranker(scorer, fallback, NewItems.of(whole), Novelty.of(whole))

    def fitted(self, rerank: Mining | None, shuffled: bool = False) -> Fitted:
        """A bare `Mining` sets the thresholds of the rules and re-ranks nothing.

        With `shuffled`, the re-ranker learns from context that was dealt out at random.
        """
        data, ranker = self._shuffled(self.data, True) if shuffled else self.whole, self._plain
        notes = [*ranker.scorer.notes(), *(self._choice.notes if self._choice else ())]
        if self._choice or isinstance(rerank, ContextBoost):
            ranker = replace(
                ranker, habit=self._habit, disliked=None if self._model.predicts else self.data.feedback.disliked
            )
            if (share := self.data.repeat_share) > MOSTLY_REPEATS:
                notes.append(
                    f"{share:.0%} of the events repeat an item. "
                    "To list what users already have too, pass --include-seen."
                )
        if isinstance(rerank, ContextBoost):
            boost = fit_boost(data, rerank) if data.context.keys else None
            # The boost's rules count people. They are the paper's too only where nobody repeats an item.
            rules = boost.rules if boost and not _has_repeats(data) else mine(data, rerank)
            ranker = self._boosted(ranker, boost, rerank, shuffled, notes)
        else:
            rules = mine(data, rerank or Mining())
        if isinstance(rerank, RuleFilter):
            # The paper gives a new user TopPop as it defines it, by all ratings.
            fallback = ranker.fallback if ranker.fallback is ranker.scorer else TopPop().fit(data, self._seed)
            ranker = replace(
                ranker, fallback=fallback, reranker=Filter(rules, data.catalogue.features, data.catalogue.holders)
            )
            if not len(rules):
                notes.append(f"The filter removes nothing. {why_no_rules(data.context, data.catalogue)}")
        own, live = self.whole, self.data.live or LiveSources({}, [], [])
        return Fitted(
            self._model,
            ranker,
            rules,
            own.users,
            own.histories,
            own.catalogue,
            own.context,
            own.feedback,
            notes,
            live.positions,
            events=own.log if isinstance(own, Dataset) else None,
            hidden=live.hidden,
            stores=live.paths,
        )

    def _shuffled(self, data: Dataset, shuffled: bool) -> Dataset:
        return data.with_shuffled_context(self._seed) if shuffled else data

    def _boosted(
        self, ranker: Ranker, boost: Boost | None, settings: ContextBoost, shuffled: bool, notes: list[str]
    ) -> Ranker:
        choice, strangers = self._validated, self._strangers

        def tuned(validation: Validation, rankers: list[Ranker], new: bool) -> Tuned:
            trains = [self._shuffled(fold.train, shuffled) for fold in validation.folds] if boost else []
            return tune(
                validation,
                rankers,
                [fit_boost(train, settings) for train in trains],
                new,
                lambda: self._in_time(validation),
            )

        inner = choice.validation.rankers(choice.scorers)
        jobs = [(choice.validation, inner, False), (strangers, [fold.plain for fold in strangers.folds], True)]
        known, new = (tuned(*job) for job in track(jobs, "Weighing context", 2))
        if boost:
            notes.append(f"Context for known users: {_worded(known)}. For new users: {_worded(new)}.")
            if (known.weights, new.weights) != (NONE, NONE):
                ranker = replace(ranker, reranker=replace(boost, known=known.weights, new=new.weights))
        if ranker.scorer.source == "cross-domain":  # its default would reach new users too, and was not tuned on them
            known = known._replace(novelty=0.0)
        notes.append(f"Novelty defaults to {known.novelty:g} for known users and {new.novelty:g} for new ones.")
        if len(ranker.new_items.lenders.values) and (
            weight := new_item_weight(choice.validation, known.rankers, lambda: self._in_time(choice.validation))
        ):
            ranker = replace(ranker, new_items=replace(ranker.new_items, weight=weight))
        novelty = replace(ranker.novelty, known=known.novelty, new=new.novelty)
        return replace(ranker, fallback=self._fallback, novelty=novelty)

    def _in_time(self, validation: Validation) -> bool:
        """Only a budget that the user set may cut these few, cheap steps."""
        clock = self._validated.clock
        strict = isinstance(self._asked, Auto) and self._asked.time_budget is not None
        return not (clock and strict) or clock.affords(2 * SECONDS_PER_CELL * validation.cells)

    @cached_property
    def _validated(self) -> Choice:
        if self._choice:
            return self._choice
        validation = Validation.of_known_users(self.data, self._seed, by_time=False)
        scorers = [self._sampled_model.fit(fold.train, self._seed) for fold in validation.folds]
        return Choice(self._model, validation, validation.remembered(scorers))

    @cached_property
    def _habit(self) -> float:
        """Tuned on a split that lets items repeat, if enough of them do."""
        if self.data.repeat_share < SOME_REPEATS:
            return 0.0
        folds = Validation.of_known_users(self.data, self._seed, self._validated.validation.by_time, repeats=True).folds
        validation = Validation(folds[:1])
        scorers = validation.remembered([self._sampled_model.fit(fold.train, self._seed) for fold in validation.folds])
        return habit_weight(validation, validation.rankers(scorers)) if scorers else 0.0

    @cached_property
    def _strangers(self) -> Validation:
        return Validation.of_new_users(self.data, self._seed)

    @cached_property
    def _fallback(self) -> SameForAll:
        """For new users: what is popular, and how recently if the data is judged by time."""
        if isinstance(self._model, TopPop) and not self._model.counts_people:
            return TopPop(positive=True).fit(self.whole, self._seed)  # events are what was asked for
        best = BY_FANS
        if self._validated.validation.by_time and (latest := Validation.of_latest_events(self.data, self._seed)).users:
            gains = latest.gains([fold.plain for fold in latest.folds])
            for model in (TopPop(positive=True, half_life=half_life) for half_life in half_lives(self.data)):
                found = latest.gains(
                    [replace(fold.plain, fallback=model.fit(fold.train, self._seed)) for fold in latest.folds]
                )
                if lead(found, gains, 2) > 0:
                    best, gains = model, found
        return best.fit(self.whole, self._seed)


def _has_repeats(data: Corpus) -> bool:
    return data.total(lambda part: len(part.pairs[0].indices)) < len(data)


def _worded(tuned: Tuned) -> str:
    return "no clear gain, so it is not used" if tuned.weights == NONE else f"{tuned.context_gain:+.1%} NDCG@10"
