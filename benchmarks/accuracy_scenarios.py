"""The rows on next items, carts and repeats. Each fits one model, and is compared with the best of its baselines."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from accuracy_measures import FIRST_SEED, NDCG, Fit, Line, Options, measure, ndcg, versus
from real_data import beauty, diginetica, load, tafeng

from contextrec.data import splits
from contextrec.data.splits import Split
from contextrec.data.timeline import cart_events
from contextrec.evaluation.scenarios import POPULARITY, Scenario
from contextrec.metrics.cases import Cases
from contextrec.metrics.lists import Key

NEXT, CART, WITH_REPEATS = Scenario("next"), Scenario("cart"), Scenario("home", include_seen=True)
TIME_SHARE = 0.1


def compared(
    label: str,
    split: Split,
    scenario: Scenario,
    options: Options,
    keys: Sequence[Key] = (NDCG,),
    *,
    by_case: bool = False,
) -> list[list[str]]:
    """For each metric, the cells that compare a fit with the baseline that does best on it."""
    cases = scenario.cases(split, FIRST_SEED)
    ours = measure(Fit(split.train, scenario, options).pipeline, split, cases, keys, by_case=by_case)
    rivals = {
        name: measure(pipeline, split, cases, keys, by_case=by_case)
        for name, pipeline in scenario.baselines(split.train)
        if name != POPULARITY  # every other rule is filled with it
    }
    lines = []
    for place, key in enumerate(keys):
        values = {name: metrics[place].value for name, metrics in rivals.items()}
        best = max(values, key=values.get)
        lines.append(versus(f"{label}, `{key.metric}`, {len(cases):,} cases", ours[place], best, rivals[best][place]))
    return lines


def movielens_next(options: Options) -> Iterator[Line]:
    (cells,) = compared("MovieLens-1M, last item with ties shuffled", splits.last(load("ml-1m")), NEXT, options)
    yield Line("next", [*cells, "none"], "floor .19, goal .23")


def movielens_published(options: Options) -> Iterator[Line]:
    """Papers leave the ratings of one second in the order of the file."""
    data = load("ml-1m")
    split = splits.last(replace(data, position=np.arange(len(data))))
    (cells,) = compared("MovieLens-1M, last item in the published order", split, NEXT, options)
    yield Line("next", [*cells, "SASRec 0.182; HSTU-large 0.189 to 0.216"], "floor .19, goal .23")


def beauty_published(options: Options) -> Iterator[Line]:
    split = splits.last(beauty(published_order=True))
    (cells,) = compared("Amazon Beauty, last item in the published order", split, NEXT, options)
    yield Line("next", [*cells, "eSASRec 0.052; BSARec 0.061"], "floor .080, goal .12")


def beauty_shuffled(options: Options) -> Iterator[Line]:
    split = splits.last(beauty(published_order=False))
    (cells,) = compared("Amazon Beauty, last item with ties shuffled", split, NEXT, options)
    yield Line("next", [*cells, "none"])


def beauty_time(options: Options) -> Iterator[Line]:
    split = splits.by_time(beauty(published_order=False), TIME_SHARE)
    (cells,) = compared("Amazon Beauty, by time with ties shuffled", split, NEXT, options)
    yield Line("next", [*cells, "none"])


def diginetica_next(options: Options) -> Iterator[Line]:
    keys = [Key("hit_rate", at=20), Key("mrr", at=20)]
    hit_rate, mrr = compared("Diginetica, every test prefix", diginetica(), NEXT, options, keys, by_case=True)
    yield Line("next", [*hit_rate, "SLIST 0.529"], "floor .543, goal .57")
    yield Line("next", [*mrr, "SLIST 0.189"], "floor .195, goal .21")


def tafeng_next(options: Options) -> Iterator[Line]:
    (cells,) = compared("Ta-Feng, last basket", tafeng(), NEXT, options, [Key("recall", at=10)])
    yield Line("next", [*cells, "TIFU-KNN 0.130, on its own preprocessing"], "floor .15, goal .19")


def retail_cart(options: Options) -> Iterator[Line]:
    split = splits.by_time(load("Online Retail"), TIME_SHARE)
    cases = CART.cases(split, FIRST_SEED)
    ours, rival = Fit(split.train, CART, options).pipeline, CART.baselines(split.train)[-1]
    is_guest = split.train.guests[cases.user]
    for label, chosen, aim in (
        ("a guest's cart", cases.take(np.flatnonzero(is_guest)), "floor 1.02x, goal 1.2x"),
        ("any cart, asked as a guest", only_carts(split, cases), "floor 1.02x, goal 1.2x"),
        ("a customer's cart", cases.take(np.flatnonzero(~is_guest)), "floor 1.04x, goal 1.2x"),
    ):
        title = f"Online Retail, {label}, {len(chosen):,} cases"
        theirs = ndcg(rival.pipeline, split, chosen)
        yield Line("shops", versus(title, ndcg(ours, split, chosen), rival.name, theirs), aim)


def only_carts(split: Split, cases: Cases) -> Cases:
    """The same carts, with nothing known of who filled them."""
    carts = cases.queries.carts
    events = cart_events(carts, split.train.feedback)
    queries = split.train.queries_of_events(events, [None] * len(cases), cases.contexts)
    return replace(cases, queries=queries._replace(carts=carts))


def retail_repeats(options: Options) -> Iterator[Line]:
    split = splits.by_time(load("Online Retail"), TIME_SHARE)
    cases = WITH_REPEATS.cases(split, FIRST_SEED)
    ours = Fit(split.train, WITH_REPEATS, options).pipeline
    rival = dict(WITH_REPEATS.baselines(split.train))["own most bought"]
    for label, chosen in (("known customers", cases.take(np.flatnonzero(~cases.new))), ("everyone", cases)):
        title = f"Online Retail, home with repeats, {label}, {len(chosen):,} cases"
        cells = versus(title, ndcg(ours, split, chosen), "own most bought", ndcg(rival, split, chosen))
        yield Line("shops", cells, "floor 1.05x, goal 1.2x")


def foursquare(options: Options) -> Iterator[Line]:
    split = splits.by_time(load("Foursquare NYC"), TIME_SHARE)
    cases, fit = WITH_REPEATS.cases(split, FIRST_SEED), Fit(split.train, WITH_REPEATS, options)
    ours, habit = ndcg(fit.pipeline, split, cases), dict(WITH_REPEATS.baselines(split.train))["habit"]
    label = f"Foursquare NYC, a check-in given weekday and hour, {len(cases):,} cases"
    yield Line("shops", versus(label, ours, "habit", ndcg(habit, split, cases)), "floor 1.02x, goal 1.1x")
    blind = ndcg(fit.without_context(), split, cases)
    yield Line("shops", versus(label, ours, "itself without context", blind), "floor 1.1x, goal 1.25x")


ROWS = {
    "ml-1m-published": movielens_published,
    "ml-1m-next": movielens_next,
    "beauty": beauty_published,
    "beauty-shuffled": beauty_shuffled,
    "beauty-time": beauty_time,
    "diginetica": diginetica_next,
    "tafeng": tafeng_next,
    "retail-cart": retail_cart,
    "retail-repeats": retail_repeats,
    "foursquare": foursquare,
}
