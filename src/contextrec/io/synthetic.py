"""A small, made-up film service. Tastes and context effects are planted, so tests know what to find."""

from itertools import product

import numpy as np
import polars as pl

from contextrec.core.forks import check_polars_works

# For each genre, the openings and the endings of its titles.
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
    """Return the tables of the ratings, of so many users, and of the films."""
    check_polars_works()
    random = np.random.default_rng(seed)
    films = _films()
    genre_of_film = np.repeat(np.arange(len(TITLES)), films.height // len(TITLES))
    traits = {key: random.choice(VALUES[key], users) for key in ("age", "gender")}

    # A user likes a film for its genre, for three hidden styles and for its quality.
    quality = random.normal(0, 0.7, films.height)
    film_styles = random.normal(size=(films.height, 3))
    genre_tastes = random.normal(0, 0.7, (users, len(TITLES)))
    style_tastes = random.normal(0, 0.5, (users, 3))
    liking = genre_tastes[:, genre_of_film] + style_tastes @ film_styles.T + quality

    user = np.repeat(np.arange(users), random.integers(12, 45, users))
    context = {key: values[user] for key, values in traits.items()}
    context["companion"] = random.choice(VALUES["companion"], len(user))
    # With Gumbel noise, the largest of the log odds is a draw from their softmax.
    log_odds = liking[user] + random.gumbel(size=(len(user), films.height))
    for (key, value), factors in EFFECTS.items():
        log_odds[context[key] == value] += np.log([factors.get(genre, 1) for genre in TITLES])[genre_of_film]
    item = log_odds.argmax(axis=1)
    stars = 3.2 + 0.5 * liking[user, item] + random.normal(0, 0.7, len(user))
    rating = np.clip(np.round(stars), 1, 5).astype(np.int64)

    events = pl.DataFrame({"user": user + 1, "item": item + 1, "rating": rating, "companion": context["companion"]})
    ratings = events.unique(["user", "item"], keep="first", maintain_order=True)
    return ratings, pl.DataFrame({"user": np.arange(users) + 1, **traits}), films


def _films() -> pl.DataFrame:
    titles, genres = [], []
    for genre, (openings, endings) in TITLES.items():
        for opening, ending in product(openings.split(", "), endings.split(", ")):
            titles.append(f"{opening} {ending}")
            genres.append(genre)
    return pl.DataFrame({"item": np.arange(len(titles)) + 1, "title": titles, "genre": genres})
