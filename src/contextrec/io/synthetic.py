"""A small, made-up film service. Tastes and context effects are planted, so tests know what to find."""

from itertools import product

import numpy as np
import polars as pl

from contextrec.core.forks import check_polars_works

TITLES = {
    "Action": ("Iron, Final, Rogue, Midnight, Double", "Pursuit, Strike, Convoy, Protocol"),
    "Animation": ("Pip and the, Milo's, The Little, Juno's, The Great", "Balloon, Lighthouse, Dragon, Treehouse"),
    "Comedy": ("My Awful, The Accidental, One More, A Very Long, The Wrong", "Wedding, Holiday, Neighbour, Reunion"),
    "Documentary": (
        "Inside the, Secrets of the, Mapping the, Voices of the, Saving the",
        "Reef, Glacier, Archive, Delta",
    ),
    "Drama": ("The Quiet, A Distant, The Last, An Honest, The Winter", "Harvest, Shore, Verdict, Inheritance"),
    "Horror": ("The Hollow, Beneath the, The Whispering, Night in the, The Sealed", "Cellar, Marsh, Attic, Ward"),
    "Romance": ("Letters from, A Summer in, Meet Me in, Two Weeks in, Last Train to", "Lisbon, Verona, Kyoto, Galway"),
    "Sci-Fi": ("Signal from, Return to, The Fall of, Colony, Beyond", "Europa, Vega, Titan, Andromeda"),
}
# How many times as likely a genre is to be picked.
EFFECTS: dict[tuple[str, str], dict[str, float]] = {
    ("companion", "kids"): {"Animation": 9, "Comedy": 1.5, "Horror": 0.05, "Drama": 0.4},
    ("companion", "partner"): {"Romance": 5, "Drama": 1.8},
    ("companion", "friends"): {"Horror": 4, "Comedy": 2.5, "Action": 2},
    ("companion", "alone"): {"Documentary": 3.5, "Sci-Fi": 2.5},
    ("age", "18-24"): {"Horror": 2, "Action": 1.5},
    ("age", "45+"): {"Drama": 2, "Documentary": 2},
    ("gender", "F"): {"Romance": 1.4},
}
VALUES = {
    "companion": ("alone", "friends", "kids", "partner"),
    "age": ("18-24", "25-34", "35-44", "45+"),
    "gender": ("F", "M"),
}


def demo_tables(seed: int = 0, users: int = 600) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """Events, users and items."""
    check_polars_works()
    random = np.random.default_rng(seed)
    films = [
        (" ".join(words), genre)
        for genre, parts in TITLES.items()
        for words in product(*(part.split(", ") for part in parts))
    ]
    genres = np.repeat(np.arange(len(TITLES)), len(films) // len(TITLES))
    traits = {key: random.choice(VALUES[key], users) for key in ("age", "gender")}
    quality, styles = random.normal(0, 0.7, len(films)), random.normal(size=(len(films), 3))
    liking = (
        random.normal(0, 0.7, (users, len(TITLES)))[:, genres] + random.normal(0, 0.5, (users, 3)) @ styles.T + quality
    )

    user = np.repeat(np.arange(users), random.integers(12, 45, users))
    context = {"companion": random.choice(VALUES["companion"], len(user))} | {
        key: values[user] for key, values in traits.items()
    }
    odds = liking[user] + random.gumbel(size=(len(user), len(films)))
    for (key, value), factors in EFFECTS.items():
        odds[context[key] == value] += np.log([factors.get(genre, 1) for genre in TITLES])[genres]
    item = odds.argmax(axis=1)
    rating = np.clip(np.round(3.2 + 0.5 * liking[user, item] + random.normal(0, 0.7, len(user))), 1, 5).astype(np.int64)
    events = pl.DataFrame({"user": user + 1, "item": item + 1, "rating": rating, "companion": context["companion"]})
    return (
        events.unique(["user", "item"], keep="first", maintain_order=True),
        pl.DataFrame({"user": np.arange(users) + 1, **traits}),
        pl.DataFrame(
            {
                "item": np.arange(len(films)) + 1,
                "title": [title for title, _ in films],
                "genre": [genre for _, genre in films],
            }
        ),
    )
