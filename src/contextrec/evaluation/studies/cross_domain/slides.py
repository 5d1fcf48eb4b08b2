"""What the slides fix: their genres, methods and bins, and the correlations that they print."""

from dataclasses import replace
from typing import Literal

from contextrec.cross_domain.model import CrossDomain
from contextrec.evaluation.metric_table import Setup

CorrelationKind = Literal["content", "ratings"]

GENRES = ("Action", "Animation", "Comedy", "Drama", "Children's", "Horror", "Romance", "Thriller")

# Cases are sliced by the share of the target genre that the user has rated.
BIN_WIDTH = 0.03
BINS = ("<3%", *(f"{low}-{low + 3}%" for low in range(3, 33, 3)), ">33%")
SHORT_BELOW = 0.06
SHORT = "<6%"
LONG = "6% or more"

# The lower triangles of slides 29 and 30, in thousandths and in the order of GENRES.
PUBLISHED: dict[CorrelationKind, list[list[int]]] = {
    "content": [
        [1000],
        [860, 1000],
        [935, 913, 1000],
        [932, 848, 965, 1000],
        [820, 914, 905, 841, 1000],
        [902, 765, 868, 873, 739, 1000],
        [913, 838, 957, 987, 832, 850, 1000],
        [943, 787, 903, 938, 772, 939, 913, 1000],
    ],
    "ratings": [
        [129],
        [95, 167],
        [78, 74, 72],
        [67, 59, 58, 63],
        [86, 125, 71, 56, 119],
        [93, 77, 65, 60, 67, 149],
        [75, 74, 70, 65, 72, 60, 91],
        [109, 82, 74, 69, 76, 98, 74, 109],
    ],
}
SLIDES = CrossDomain(similarity="cosine", domain_by="genre")
MODELS = {
    "centralized": replace(SLIDES, method="centralized"),
    "local": replace(SLIDES, method="local"),
    "prediction": replace(SLIDES, method="prediction"),
    "peers": replace(SLIDES, method="peers"),
    "neighborhood, uniform": replace(SLIDES, method="neighborhood", correlation="uniform"),
    "neighborhood, content": replace(SLIDES, method="neighborhood", correlation="content"),
    "neighborhood, ratings": replace(SLIDES, method="neighborhood", correlation="ratings"),
    "centralized, Pearson": CrossDomain(method="centralized", domain_by="genre"),
    "auto, no remotes": CrossDomain(domain_by="genre", use_remotes=False),
    "auto": CrossDomain(domain_by="genre"),
}
SETUPS = {name: Setup("cross-domain", setting=name) for name in MODELS}
LOWER, HIGHER = -1, 1
