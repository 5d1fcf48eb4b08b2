"""The terms that reports use, and the sources that they cite."""

import re
from collections.abc import Mapping

CONTEXT_RS = (
    "P. Cremonesi, P. Garza, E. Quintarelli and R. Turrin. Top-N recommendations on Unpopular Items with Contextual "
    "Knowledge. CARS-2011, Chicago, 2011."
)
DISTRIBUTED_CF = (
    "F. Ricci, with S. Berkovsky, T. Kuflik and L. Baltrunas. Distributed Collaborative Filtering and Adaptive "
    "User-to-User Correlation. Slides, Free University of Bozen-Bolzano."
)
MOVIELENS = (
    "F. M. Harper and J. A. Konstan. The MovieLens Datasets: History and Context. ACM Transactions on Interactive "
    "Intelligent Systems 5(4), article 19, 2015."
)

TERMS = {
    "baseline": "A simple rule that a model should beat. Nothing in it is tuned.",
    "boost": "The re-ranker that raises the items and features that a context favours. It removes nothing.",
    "clear": "A difference whose whole interval lies on one side of zero, with ten users or more. "
    "Any other could be noise.",
    "confidence": "Of a rule: the share of a context's ratings that go to the rule's feature.",
    "filter": "The re-ranker of Cremonesi et al., which keeps only items with a feature that the context's rules pick.",
    "guests": "Visitors with no id, as opposed to customers, who have one.",
    "held-out": "Kept from the models while they learn, so that they can be tested on it.",
    "hit_rate@N": "The share of lists with a held-out item in their first N places.",
    "interval": "The range that holds 95% of 1,000 resamplings of the users. A difference is paired: both sides are "
    "measured on the same users. Intervals are not corrected for the number of comparisons.",
    "lift": "How many times as often as everyone a context likes a feature. 1 is no different.",
    "MAE": "Mean absolute error: how far a predicted rating is from the true one, on average. Lower is better.",
    "mrr@N": "Mean reciprocal rank: 1 for a first hit in first place, 1/2 in second, and 0 beyond N.",
    "ndcg@N": "Normalised discounted cumulative gain: how near the top of the first N places the held-out items are. "
    "1 is a perfect list, and 0 has no hit.",
    "new items": "Items with no events in training, unlike the known items. They compete with all items, except in "
    "the lists of only new items.",
    "new users and contexts": "The cases whose user or context value training never saw. Exports call them cold.",
    "no context": "A control: the same fit with context switched off.",
    "no remotes": "A control: the same model with no help from the other domains.",
    "novelty": "A dial from 0 to 1 that moves lists from best sellers towards less known items.",
    "popular items": "The head: the most popular items, which together hold a third of all popularity.",
    "recall@N": "The share of a user's held-out items that are in the first N places.",
    "set-up": "A model with its settings, and after the + sign a re-ranker, which brings in the context.",
    "shuffled context": "A control: fitted on context that was dealt out at random. It should gain nothing.",
    "support": "Of a rule: the share of all ratings that have both its context and its feature.",
    "tail_share@N": "The share of unpopular items in the first N places.",
    "unpopular items": "The tail: every item outside the head. A case counts here by its held-out item.",
}
SAMPLED_RECALL = {
    "recall@N": "As in Cremonesi et al.: the share of held-out top ratings whose item comes in the first N places, "
    "among 1,000 items that the user never rated."
}


def terms_in(text: str, own_terms: Mapping[str, str]) -> dict[str, str]:
    """Return the meaning of each term that a text uses, in alphabetical order."""
    meanings = {**TERMS, **own_terms}
    words = text.replace("-", " ")  # `held out` is a use of `held-out`
    used = {}
    for term in sorted(meanings, key=str.casefold):
        start = term.removesuffix("N") if term.endswith("@N") else term  # `ndcg@10` is a use of `ndcg@N`
        if re.search(rf"\b{re.escape(start.replace('-', ' '))}", words, re.IGNORECASE):
            used[term] = meanings[term]
    return used
