import numpy as np
import polars as pl
import pytest
from support import data_of, figure, ids, random_ratings, same_lists

import contextrec as cr
from contextrec.io.synthetic import demo_tables


def test_auto_beats_popularity_and_context_helps(demo):
    result = cr.evaluate(demo, split="random")
    assert figure(result, "ndcg@10", versus="popularity").low > 0
    assert figure(result, "ndcg@10", versus="auto + boost (no context)").low > 0
    assert (
        "context helped" in result.verdict
        and "too few cases to tell (0 users); --split users" in result.verdict.for_command_line()
    )


@pytest.mark.parametrize("seed", range(4))
def test_shuffled_context_comes_to_nothing(demo, seed):
    lists = cr.fit(demo.with_shuffled_context(seed), cr.EASE())
    for user in ("1", None):
        assert lists.recommend(user, context={"companion": "kids"}) == lists.recommend(
            user, context={"companion": "alone"}
        )


def test_the_boost_follows_the_planted_effects_and_removes_nothing(fitted):
    genre = dict(demo_tables()[2].select(pl.col("item").cast(pl.String), "genre").rows())
    for companion, planted in {"kids": "Animation", "partner": "Romance"}.items():
        listed = ids(fitted.recommend(context={"companion": companion}, n=1000))
        assert genre[listed[0]] == planted and len(listed) == len(genre)


def test_row_order_and_threads_do_not_change_the_choice(fitted):
    ratings, users, films = (table.sample(fraction=1, shuffle=True, seed=2) for table in demo_tables())
    cr.set_threads(1)
    again = cr.fit(cr.read(ratings, users=users, items=films, context="companion,age,gender", features="genre"))
    cr.set_threads(None)
    assert again.notes == fitted.notes and same_lists(again.recommend_all(), fitted.recommend_all())


def test_twenty_rows_are_enough():
    lists = cr.fit(cr.read(demo_tables()[0].gather_every(37).head(20)))
    assert len(lists.recommend("1", n=3)) == 3 and lists.notes[0].code == "model_chosen"


def trending():
    """Each month has its own hits, and the oldest month is the busiest."""
    random = np.random.default_rng(0)
    month = np.sort(random.choice(6, 12_000, p=[0.3, 0.14, 0.14, 0.14, 0.14, 0.14]))
    item = 30 * month + np.minimum(random.geometric(0.15, len(month)), 29)
    seconds = 1_600_000_000 + (month + random.random(len(month))) * 30 * 86400
    return cr.read(
        pl.DataFrame({"user": random.integers(0, 900, len(month)), "item": item, "timestamp": seconds.astype(int)})
    )


def test_timestamps_bring_recency_unless_switched_off():
    recent, timeless = cr.fit(trending()), cr.fit(trending(), cr.Auto(validation="random"))
    assert "the latest events" in recent.notes[1] and "a random fifth" in timeless.notes[1]
    for user in ("5", None):
        assert min(map(int, ids(recent.recommend(user, n=5)))) >= 150
    assert int(timeless.recommend()[0]["item"]) < 30


def test_repeats_are_pointed_out_and_ranked_well():
    random = np.random.default_rng(0)
    user = random.integers(0, 300, 9000)
    data = cr.read(
        pl.DataFrame(
            {"user": user, "item": random.integers(0, 400, (300, 8))[user, np.minimum(random.geometric(0.4, 9000), 7)]}
        )
    )
    lists = cr.fit(data)
    assert any(note.code == "mostly_repeats" and "include_seen=True" in note for note in lists.notes)
    favourite = data.to_polars().filter(user="3")["item"].mode()
    assert lists.recommend("3", include_seen=True)[0]["item"] in favourite
    assert figure(cr.evaluate(data, split="random", include_seen=True), "hit_rate@3", "auto").value > 0.9


def test_budgets_are_kept():
    data = data_of(random_ratings(0, 2000, 3000, 0.02))
    assert "ease" not in str(cr.fit(data, cr.Auto(memory_budget=0.03, time_budget=1)).model)
    assert "too little time" in cr.fit(data, cr.Auto(time_budget=0.001)).notes[0]
    with pytest.raises(cr.ContextRecError, match="memory_budget"):
        cr.fit(data, cr.Auto(memory_budget=1e-6))


def test_noise_that_only_breaks_ties_is_no_gain():
    adopted = 0
    for seed in range(10):
        random = np.random.default_rng(seed)
        table = pl.DataFrame(
            {"user": np.arange(1200) // 6, "item": random.integers(0, 20, 1200), "mood": random.integers(0, 7, 1200)}
        )
        adopted += cr.fit(cr.read(table, context="mood"), "toppop").fitted.pipeline.reranker is not None
    assert adopted <= 1
