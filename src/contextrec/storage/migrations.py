"""Bringing the tree of an older model file up to date. Nothing else knows of old formats.

The events database has its own migrations, in `live/schema.py`.
"""

from collections.abc import Callable
from typing import Any

from contextrec.core.stored import CUSTOM_PREFIX

FORMAT = 2

Node = dict[str, Any]

# Format 1 named each component by its Python class. For each: its tag, and the keys that have changed.
_FORMAT_1_CLASSES: dict[str, tuple[str, dict[str, str]]] = {
    "Fitted": ("fitted", {"ranker": "pipeline"}),
    "Ranker": ("pipeline", {"habit": "repeat_weight"}),
    "NewItems": ("new-items", {}),
    "Novelty": ("novelty", {"events": "popularity"}),
    "Sparse": ("sparse", {}),
    "Vocabulary": ("vocabulary", {}),
    "Catalogue": ("catalogue", {}),
    "Feedback": ("feedback", {}),
    "Context": ("context", {}),
    "ContextKey": ("context/key", {}),
    "Histories": ("histories", {}),
    "PartitionedHistories": ("histories/partitioned", {}),
    "Rules": ("rules", {}),
    "Parts": ("rules/antecedents", {}),
    "Filter": ("reranker/filter", {}),
    "Boost": ("reranker/boost", {}),
    "Weights": ("reranker/boost/weights", {}),
    "ItemLifts": ("reranker/boost/item-lifts", {}),
    "AsySVD": ("model/asysvd", {}),
    "Blend": ("model/blend", {}),
    "Content": ("model/content", {}),
    "CorNgbr": ("model/corngbr", {}),
    "CrossDomain": ("model/cross-domain", {}),
    "EASE": ("model/ease", {}),
    "IALS": ("model/ials", {}),
    "MovieAvg": ("model/movieavg", {}),
    "NNCosNgbr": ("model/nncosngbr", {}),
    "PureSVD": ("model/puresvd", {}),
    "RP3beta": ("model/rp3beta", {}),
    "TopPop": ("model/toppop", {}),
    "UserKNN": ("model/userknn", {}),
    "Asymmetric": ("scorer/asysvd", {}),
    "Sum": ("scorer/sum", {}),
    "SharedFeatures": ("scorer/content", {}),
    "Regression": ("scorer/ease", {}),
    "LeastSquares": ("scorer/ials", {}),
    "Projection": ("scorer/puresvd", {}),
    "Neighbors": ("scorer/item-knn", {}),
    "ResidualNeighbors": ("scorer/residual-knn", {}),
    "NearestUsers": ("scorer/userknn", {"people": "neighborhood"}),
    "SameForAll": ("scorer/popularity", {}),
    "Distributed": ("scorer/distributed", {"said": "fit_notes", "likeness": "similarity"}),
    "Centralized": ("scorer/centralized", {"said": "fit_notes", "likeness": "similarity"}),
    "Weighed": ("scorer/cross-domain-blend", {"said": "fit_notes"}),
    "Baseline": ("baseline", {}),
    "Likeness": ("user-similarity", {}),
    "People": ("user-neighborhood", {}),
    "Network": ("domains/network", {"people": "neighborhood"}),
    "DomainWeights": ("domains/weights", {}),
    "Vote": ("domains/vote", {}),
}


def migrate(tree: Node, file_format: int) -> Node:
    """Return the tree of a file with that format version, as the current format would hold it."""
    for older in range(file_format, FORMAT):
        tree = _STEPS[older](tree)
    return tree


def _from_format_1(tree: Node) -> Node:
    fitted = _tagged(tree)["fields"]
    fitted["notes"] = _typed_notes(fitted["notes"])
    fitted["events"] = _component("events/pooled", histories=fitted["histories"])
    nothing: Node = {"texts": []}
    fitted["live"] = _component("live-sources", positions=fitted.pop("logs"), paths=nothing, hidden=nothing)

    pipeline, feedback = fitted["pipeline"]["fields"], fitted["feedback"]["fields"]
    pipeline["dislikes_fall_back"] = pipeline.get("disliked") is not None
    on_ratings = feedback["low"] + 0.3 * (feedback["high"] - feedback["low"])
    pipeline["disliked"] = on_ratings if feedback["kind"] == "ratings" else 0.0
    # New items borrowed their neighbours' scores. They are now placed by a text index, which is made when it is needed.
    pipeline["new_items"] = _component("new-items", items=pipeline["new_items"]["fields"]["items"])
    # For a list that is ranked by popularity, format 1's 0.5 is 0.1 on the present dial.
    novelty = pipeline["novelty"]["fields"]
    novelty["new"] /= 5
    if pipeline["scorer"]["tag"] == "scorer/popularity":
        novelty["known"] /= 5
    scorer = pipeline["scorer"]
    if "fit_notes" in scorer["fields"] and not scorer["tag"].startswith(CUSTOM_PREFIX):
        scorer["fields"]["fit_notes"] = _typed_notes(scorer["fields"]["fit_notes"])
    return _component("fitted", **fitted)


def _tagged(node: Any) -> Any:
    """The node with a tag in place of each class name."""
    if not isinstance(node, dict):
        return node
    if "class" not in node:
        ((kind, content),) = node.items()
        return {kind: [_tagged(part) for part in content]} if kind in ("list", "tuple", "dict") else node
    renamed: dict[str, str]
    if node["class"].startswith("custom."):  # the file does not say from which module
        tag, renamed = f"{CUSTOM_PREFIX}:{node['class'].removeprefix('custom.')}", {}
    else:
        tag, renamed = _FORMAT_1_CLASSES[node["class"]]
    fields = {renamed.get(key, key): _tagged(part) for key, part in node["fields"].items()}
    if tag == "scorer/popularity":
        fields |= _popularity_wording(fields["noun"], fields["wording"])
    return {"tag": tag, "version": 1, "fields": fields}


def _popularity_wording(noun: str, wording: str) -> Node:
    """Format 1 stored the words of its release, and no kind."""
    if "SCORE" in wording:
        return {"kind": "well_rated"}
    if noun == "user":
        return {"noun": "person"}
    verb = {"event": "picked", "rating": "rated", "high rating": "rated highly"}[noun]
    return {"noun": "time", "wording": f"{verb} COUNT"}


def _typed_notes(node: Node) -> Node:
    """Format 1 kept only the text of a note."""
    if "texts" not in node:  # over a hundred notes, which were stored as lines, stay plain texts
        return node
    return {"list": [{"note": ["of_earlier_release", {}, [text]]} for text in node["texts"]]}


def _component(tag: str, **fields: Any) -> Node:
    return {"tag": tag, "version": 1, "fields": fields}


_STEPS: dict[int, Callable[[Node], Node]] = {1: _from_format_1}
