"""A default node's guarantee: its calibration, its state across restarts, and what its answers let a caller guess."""

import math
import shutil
import stat
from itertools import pairwise
from random import Random
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array
from scipy.stats import norm
from support import PATIENT, Server, run

import contextrec as cr
from contextrec.cross_domain import basis, tastes
from contextrec.cross_domain.noise import DELTA, noise_scale, standard_normal
from contextrec.cross_domain.tastes import Tastes, fingerprints, pairs_of
from contextrec.storage.draws import open_tastes

USERS, ITEMS, GROUPS, ACCOUNTS = 1000, 200, 4, 400
IDS = [str(user) for user in range(USERS)]
TASTE = np.random.default_rng(0).integers(0, GROUPS, USERS)


def ratings_of(users, each, seed):
    """Users mostly pick the items of their own group. A rating is the item's quality plus the user's own whim."""
    random, size = np.random.default_rng(seed), ITEMS // GROUPS
    user = np.repeat(np.arange(users), each)
    own = size * TASTE[user] + random.integers(0, size, len(user))
    item = np.where(random.random(len(user)) < 0.7, own, random.integers(0, ITEMS, len(user)))
    rating = (3 + item % 2 + random.normal(0, 1, len(user))).round().clip(1, 5)
    table = pl.DataFrame({"user": user.astype(str), "item": item.astype(str), "rating": rating})
    return table.unique(["user", "item"], keep="first", maintain_order=True)


BOOKS = ratings_of(USERS, 40, seed=1)
# The caller's own accounts. Each gives 5 to the item that it probes, and 1 to item 0.
PROBED = 1 + np.arange(ACCOUNTS) % 20
OWN = pl.DataFrame(
    [(f"own{n}", str(item), rating) for n in range(ACCOUNTS) for item, rating in ((PROBED[n], 5.0), (0, 1.0))],
    schema=BOOKS.schema,
    orient="row",
)


# Many assertions here are on noise, and would fail now and then if each run drew other secrets.
SEEDED = (
    "import random, types; from contextrec.cross_domain import tastes; "
    "tastes.secrets = types.SimpleNamespace(token_bytes=random.Random(0).randbytes)"
)


@pytest.fixture(autouse=True)
def seeded_secrets(monkeypatch):
    monkeypatch.setattr(tastes, "secrets", SimpleNamespace(token_bytes=Random(0).randbytes))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("privacy")
    pl.concat([BOOKS, OWN]).write_csv(folder / "books.csv")
    return folder


@pytest.fixture(scope="module")
def node(folder):
    with Server("node", folder / "books.csv", "--domain", "books", "--state", folder / "state", first=SEEDED) as node:
        yield node


@pytest.fixture(scope="module")
def exact_node(folder):
    with Server("node", folder / "books.csv", "--domain", "books", "--share", "similarities,predictions") as node:
        yield node


def rows_of(answer):
    """Each row of an answer as {id: value}."""
    cells = [(answer["ids"][entry], value) for entry, value in zip(answer["entries"], answer["values"], strict=True)]
    return [dict(cells[start:stop]) for start, stop in pairwise(np.cumsum([0, *answer["counts"]]))]


def ask(node, **question):
    """No rows if the node refuses."""
    response = node.http.post("/ask", json=question)
    assert response.status_code in (200, 403)
    return rows_of(response.json()) if response.status_code == 200 else []


def vectors_of(node, users):
    answer = node.post("/ask", {"kind": "tastes", "users": users, "version": 2})
    return np.array([[row.get(name, 0) for name in answer["ids"]] for row in rows_of(answer)])


def points_over_item_mean(guesses, among=BOOKS):
    """How many more of the ratings are guessed exactly than by the item's mean, which stands in for a missing guess."""
    means = dict(BOOKS.group_by("item").agg(pl.col("rating").mean().round()).rows())
    ours = [guesses.get((user, item), means[item]) == rating for user, item, rating in among.rows()]
    plain = [means[item] == rating for _, item, rating in among.rows()]
    return 100 * (np.mean(ours) - np.mean(plain))


def test_the_noise_meets_the_exact_gaussian_bound():
    for epsilon in (0.1, 1.0, 4.0):

        def delta(scale, epsilon=epsilon):
            """Balle and Wang 2018, theorem 8."""
            return norm.cdf(0.5 / scale - epsilon * scale) - math.exp(epsilon) * norm.cdf(
                -0.5 / scale - epsilon * scale
            )

        assert delta(noise_scale(epsilon)) <= DELTA < delta(0.8 * noise_scale(epsilon))


def test_the_steps_together_spend_no_more_than_the_budget(monkeypatch):
    """Each step's noise is measured by how far a change in the standard normal source moves what the step passes on."""
    scale, seen = noise_scale(4.0), []
    monkeypatch.setattr(basis, "standard_normal", lambda secret, label, *shape: np.full(shape, float(label != "start")))
    monkeypatch.setattr(basis, "_slots_in_use", lambda z_scores: np.arange(3))
    monkeypatch.setattr(basis, "_directions", lambda *given: seen.append(given) or np.eye(3, basis.DIMENSIONS))
    found = basis.private_basis(csr_array((1, basis.SLOTS)), b"", scale)
    estimates = np.array([estimate[0, 0] for estimate, _ in seen])
    step_noises = estimates[1:] - basis.MOMENTUM * estimates[:-1]
    counts_noise = seen[0][1][0]

    monkeypatch.setattr(tastes, "standard_normal", lambda secret, label, *shape: np.zeros(shape))
    monkeypatch.setattr(tastes, "private_basis", lambda *_: found._replace(directions=1e6 * found.directions))
    one = pl.DataFrame({"user": fingerprints(["u"]), "item": np.zeros(1, np.uint64)})
    vector_noise = 1e6 / Tastes.draw(one, 4.0).of(["u"])[0, 0]

    spent = counts_noise**-2 + ((basis.STEP_SENSITIVITY / step_noises) ** 2).sum() + vector_noise**-2
    assert spent == pytest.approx(scale**-2, rel=1e-4)


def test_one_pair_moves_a_power_step_by_no_more_than_its_sensitivity():
    random, largest = np.random.default_rng(0), 0
    for _ in range(2000):
        size = random.integers(0, 12)
        directions = random.normal(size=(size + 1, 2)) * random.choice([0.01, 1]) + [1, 0]
        directions[-1] = random.normal(size=2)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        after, before = np.ones((1, size + 1)), np.ones((1, size + 1))
        before[0, -1] = 0
        change = basis.power_step(csr_array(after), directions) - basis.power_step(csr_array(before), directions)
        largest = max(largest, np.linalg.norm(change))
    assert 0.8 * basis.STEP_SENSITIVITY < largest <= basis.STEP_SENSITIVITY


def test_the_noise_is_normal_and_depends_on_secret_and_label():
    noise = standard_normal(b"a", "x", 100_000)
    assert np.quantile(noise, [0.01, 0.3, 0.5, 0.99]) == pytest.approx(norm.ppf([0.01, 0.3, 0.5, 0.99]), abs=0.04)
    for other in (standard_normal(b"b", "x", 100_000), standard_normal(b"a", "y", 100_000)):
        assert abs(np.corrcoef(noise, other)[0, 1]) < 0.02


def test_ratings_and_repeats_change_no_vector():
    other = pl.concat([BOOKS, BOOKS.head(500)]).with_columns(rating=60 - 10 * pl.col("rating")).reverse()
    first, second = (Tastes.draw(pairs_of(cr.read(table)), 4.0, b"secret").of(IDS) for table in (BOOKS, other))
    assert first.any() and np.array_equal(first, second)


def test_a_default_node_says_nothing_else(node):
    about = node.post("/ask", {"kind": "about", "users": ["1", "stranger"]})
    assert (about["shares"], about["known"], about["scale"]) == (["tastes"], [False, False], [])
    for kind in ("peers", "similarities", "predictions", "ratings", "sums", "terms"):
        assert "--share" in node.post("/ask", {"kind": kind, "users": ["1"]}, 403)["error"]
    plain = node.post("/ask", {"kind": "tastes", "users": IDS[:50]})
    steered = node.post("/ask", {"kind": "tastes", "users": IDS[:50], "min_overlap": 30, "peers": 1, "target": "x"})
    assert plain == steered and (plain["version"], plain["scale"], any(plain["known"])) == (2, [], False)
    assert plain["values"] and all((8 * value).is_integer() for value in plain["values"])
    assert "epsilon 4" in node.said and "gives away" not in node.said


def test_an_exact_node_says_what_it_gives_away(exact_node):
    assert "Sharing similarities gives away single ratings" in exact_node.said


def guesses_from_own_accounts(node):
    """The cosine with an account that rated two items gives the ratio of a user's two ratings."""
    pairs = np.array([(probed, zero) for probed in range(1, 6) for zero in range(1, 6)])
    cosines = pairs @ [5, 1] / np.linalg.norm(pairs, axis=1) / math.hypot(5, 1)
    question = {"similarity": "cosine", "min_overlap": 2, "peers": 500}
    rows = ask(node, kind="similarities", users=[f"own{n}" for n in range(20)], **question)
    guesses = {}
    for item, row in zip(PROBED, rows, strict=False):
        for user, cosine in row.items():
            matches = pairs[np.abs(cosines - cosine) < 0.0006, 0]
            if len(matches) == 1:
                guesses[user, str(item)] = matches[0]
    return guesses


def guesses_from_stepped_overlap(node):
    """When one step of `min_overlap` lets in one more neighbour, a prediction's change gives that neighbour's rating.

    The caller is granted every user's mean rating, and who rated what.
    """
    means = dict(BOOKS.group_by("user").agg(pl.col("rating").mean()).rows())
    users, items = IDS[:40], [str(item) for item in range(ITEMS)]
    raters = set(BOOKS.select("user", "item").rows())
    guesses, before = {}, {}
    for overlap in range(18, 11, -1):
        question = {"users": users, "min_overlap": overlap, "similarity": "cosine", "peers": 500}
        peers = ask(node, kind="similarities", **question)
        predictions = ask(node, kind="predictions", items=[items] * len(users), **question)
        for user, weights, predicted in zip(users, peers, predictions, strict=False):
            for item, value in predicted.items():
                backers = {peer for peer in weights if (peer, item) in raters}
                total = (value - means[user]) * sum(weights[peer] for peer in backers)
                old_backers, old_total = before.get((user, item), (backers, 0))
                if len(backers - old_backers) == 1 and len(backers) <= 20:
                    (peer,) = backers - old_backers
                    guesses[peer, item] = round(means[peer] + (total - old_total) / weights[peer])
                before[user, item] = backers, total
    return guesses


@pytest.mark.parametrize("recover", [guesses_from_own_accounts, guesses_from_stepped_overlap])
def test_what_recovers_ratings_from_exact_kinds_fails_on_a_default_node(recover, node, exact_node):
    leaked = recover(exact_node)
    exposed = BOOKS.filter(pl.Series([pair in leaked for pair in BOOKS.select("user", "item").rows()]))
    assert len(exposed) > 100 and points_over_item_mean(leaked, exposed) > 40
    assert points_over_item_mean(recover(node), exposed) <= 5


def test_a_model_trained_on_half_the_ratings_reads_no_others_from_the_vectors(node):
    """The caller knows who rated what, half of the users' ratings, and what its own accounts show of each item."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    vectors, own = vectors_of(node, IDS), vectors_of(node, [f"own{n}" for n in range(ACCOUNTS)])
    user, item = (BOOKS[column].cast(int).to_numpy() for column in ("user", "item"))
    rating, known = BOOKS["rating"].to_numpy(), user % 2 == 0
    held = csr_array((np.ones(len(user)), (user, item)))
    directions = np.linalg.lstsq(held.toarray(), vectors)[0]
    residuals = vectors - held @ directions
    probes = np.array([own[probed == PROBED].sum(axis=0) for probed in range(ITEMS)])
    means = np.bincount(item[known], rating[known]) / np.bincount(item[known])
    along = [(residuals[user] * towards[item]).sum(axis=1) for towards in (directions, probes)]
    features = np.column_stack([means[item], vectors[user], directions[item], *along])
    model = HistGradientBoostingClassifier(max_iter=20, random_state=0).fit(features[known], rating[known])
    hidden = BOOKS.filter(pl.Series(~known))
    guesses = dict(zip(hidden.select("user", "item").rows(), model.predict(features[~known]), strict=True))
    assert -5 < points_over_item_mean(guesses, hidden) <= 5


def test_a_caller_who_knows_all_events_but_one_does_no_better_than_the_bound(node, folder):
    """The caller is also handed the directions, and uses the likelihood ratio, which is the best test."""
    drawn, _ = open_tastes(
        cr.read(folder / "books.csv"), folder / "state", domain="books", source="", epsilon=None, refresh=False
    )
    by_slot = np.zeros((basis.SLOTS, basis.DIMENSIONS))
    by_slot[drawn.basis.slots] = drawn.basis.directions * math.sqrt(tastes.VECTORS_SHARE) / drawn.scale
    directions = by_slot[fingerprints([str(item) for item in range(ITEMS)]) % basis.SLOTS]
    held = np.zeros((USERS, ITEMS))
    held[BOOKS["user"].cast(int), BOOKS["item"].cast(int)] = 1
    vectors = vectors_of(node, IDS)
    shown = vectors.any(axis=1)
    noise = (vectors - held @ directions)[shown]
    assert shown.mean() > 0.8 and noise.std() == pytest.approx(1, abs=0.06)

    # For each pair: the vector less the sum of the user's other items, along the item's direction.
    lengths = (directions**2).sum(axis=1)
    says_held = noise @ directions.T + held[shown] * lengths > lengths / 2
    accuracy = (says_held[held[shown] == 1].mean() + 1 - says_held[held[shown] == 0].mean()) / 2
    assert 0.52 < accuracy <= norm.cdf(0.5 / noise_scale(4.0))


def started(table, state, *, domain="books", source="books.csv", epsilon=None, refresh=False):
    found, notes = open_tastes(cr.read(table), state, domain=domain, source=source, epsilon=epsilon, refresh=refresh)
    return found.of([*IDS, "late"]), " ".join(notes)


def test_a_restart_gives_the_same_answers_under_any_name_path_and_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
    answers = []
    for name, table in (("first", BOOKS), ("second", BOOKS.slice(1))):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        table.write_csv(f"{name}.csv")
        with Server("node", f"{name}.csv", "--domain", name) as node:
            answers.append(vectors_of(node, IDS))
    assert answers[0].any() and np.array_equal(*answers)
    (saved,) = (tmp_path / "home").rglob("*.npz")
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600


def test_a_refresh_releases_each_pair_once(tmp_path):
    late = pl.DataFrame({"user": "late", "item": [str(item) for item in range(50)], "rating": 4.0})
    grown = pl.concat([BOOKS, late])
    first, _ = started(BOOKS, tmp_path)
    waiting, said = started(grown, tmp_path)
    assert np.array_equal(first, waiting) and "50 new user-item pairs" in said
    second, _ = started(grown, tmp_path, refresh=True)
    third, said = started(grown, tmp_path, refresh=True)
    assert (second[-1] != first[-1]).any() and "adds 0 user-item pairs" in said
    for before, after in ((first, second), (second, third)):
        assert 0 < (before != after).any(axis=1).mean() < 0.04  # by chance, whether or not anything is new
    assert np.array_equal(third, started(grown, tmp_path)[0])


def test_a_refresh_of_a_restored_state_does_not_repeat_the_noise(tmp_path):
    """With the same noise twice, the difference of two answers would be exactly the pairs that came in between."""
    early, grown = BOOKS.filter(pl.col("user").cast(int) < 800), BOOKS
    started(early, tmp_path / "state")
    shutil.copytree(tmp_path / "state", tmp_path / "backup")
    first, _ = started(grown, tmp_path / "state", refresh=True)
    second, _ = started(grown, tmp_path / "backup", refresh=True)
    shown = first.any(axis=1) & second.any(axis=1)
    differences = (first - second)[800:USERS][shown[800:USERS]]
    assert len(differences) > 50 and differences.std() == pytest.approx(math.sqrt(2), abs=0.25)


def test_a_removed_user_gets_no_vector_and_no_second_release(tmp_path):
    first, _ = started(BOOKS, tmp_path)
    user = int(first.any(axis=1).argmax())
    rest = BOOKS.filter(pl.col("user") != str(user))
    assert not started(rest, tmp_path)[0][user].any()
    assert np.array_equal(first, started(BOOKS, tmp_path)[0])
    started(rest, tmp_path, refresh=True)
    with np.load(next(tmp_path.glob("*.npz"))) as saved:
        assert fingerprints([str(user)])[0] not in np.concatenate([saved["users"], saved["spent_users"]])
    assert not started(BOOKS, tmp_path, refresh=True)[0][user].any()


def test_nothing_leads_silently_to_a_second_draw(tmp_path):
    started(BOOKS, tmp_path, epsilon=3.0)
    assert "epsilon 3" in started(BOOKS, tmp_path)[1]
    with pytest.raises(cr.ContextRecError, match="drawn at epsilon 3"):
        started(BOOKS, tmp_path, epsilon=4.0)
    renamed = BOOKS.with_columns(user="id" + pl.col("user"))
    with pytest.raises(cr.ContextRecError, match="restore the data options"):
        started(renamed, tmp_path)
    _, said = started(pl.concat([renamed, BOOKS.head(700)]), tmp_path, domain="other", source="other.csv")
    assert "Left out 700 pairs" in said
    saved = next(tmp_path.glob("*.npz"))
    saved.write_bytes(saved.read_bytes()[:-100])
    with pytest.raises(cr.ContextRecError, match="is damaged"):
        started(BOOKS, tmp_path)


def test_a_tiny_domain_starts_and_says_that_it_cannot_help(tmp_path):
    assert "will not help" in started(BOOKS.head(3), tmp_path)[1]


@pytest.mark.parametrize("options", ["--epsilon 4.1", "--epsilon 0", "--epsilon nan", "--epsilon 1 --share peers"])
def test_a_bound_that_would_not_hold_is_refused(options, folder):
    assert "--epsilon" in run("node", folder / "books.csv", "--domain", "books", *options.split(), status=2).stderr


def test_auto_uses_a_default_node_and_says_when_a_node_has_changed(node, exact_node, folder, tmp_path):
    music = cr.read(ratings_of(800, 6, seed=2))
    cr.fit(music, remote={"books": node.url}, timeout=PATIENT).save(tmp_path / "m")
    lists = cr.load(tmp_path / "m")
    assert "for lists of new users, books" in " ".join(lists.notes)
    firsts = [lists.recommend(user, n=1)[0] for user in range(800, 900)]
    right = [int(row["item"]) // (ITEMS // GROUPS) == taste for row, taste in zip(firsts, TASTE[800:], strict=False)]
    assert np.mean(right) > 0.7 and any("taste in books" in row.reason for row in firsts)
    assert np.mean([lists.recommend(f"stranger{n}")[0].source == "popular" for n in range(50)]) > 0.85

    with Server("node", folder / "books.csv", "--domain", "books", "--state", tmp_path / "lost") as redrawn:
        rows = cr.load(tmp_path / "m", remotes={"books": redrawn.url}).recommend(850)
    assert rows[0].source == "popular" and "new taste vectors since this fit. Fit the model again" in rows.notes[0]

    cr.fit(music, cr.CrossDomain(method="neighborhood", timeout=PATIENT, remotes={"books": exact_node.url}), None).save(
        tmp_path / "m"
    )
    (note, *_) = cr.load(tmp_path / "m", remotes={"books": node.url}).recommend(850).notes
    assert "does not share similarities" in note and "--share" in note and "fit the model again" in note
