"""The public ways to get a model: `fit`, `load` and `mine_rules`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, runtime_checkable

from contextrec.context.rules import RuleSettings, mine
from contextrec.core.errors import DataError, SettingError
from contextrec.core.notes import unknown
from contextrec.core.request import Items, Request
from contextrec.data.dataset import Dataset
from contextrec.data.sources import Sources
from contextrec.io.files import StrPath
from contextrec.kernels.threads import limit_blas
from contextrec.live.address import default_path, open_reader, reopen
from contextrec.live.names import is_postgresql
from contextrec.pipeline.business.plan import check_default_rules
from contextrec.pipeline.business.rule_set import NO_RULES, RuleSet
from contextrec.pipeline.fitted import FittedModel
from contextrec.pipeline.rule_rows import RuleRows
from contextrec.recommender import Recommender
from contextrec.storage import model_file

if TYPE_CHECKING:
    from contextrec.io.tables import Source
    from contextrec.live.reader import EventsReader
    from contextrec.training.options import ModelOption, Recipe, RerankOption


@runtime_checkable
class Scanned(Protocol):
    """What `scan` gives: events that are read on a cluster."""

    def find_sources(self) -> Sources | None:
        """Return where the same events can be found again."""

    def fit_on(self, cluster: Any, recipe: "Recipe") -> FittedModel:
        """Read the events on the cluster, and fit."""


@limit_blas()
def fit(
    data: Dataset | Scanned,
    model: "ModelOption" = "auto",
    rerank: "RerankOption" = "boost",
    *,
    scenario: str | Iterable[str] | None = None,
    tune: bool | None = None,
    seed: int = 0,
    rules_from: Recommender | StrPath | None = None,
    map: "Source | None" = None,
    cluster: Any = None,
    where: Mapping[str, Any] | None = None,
    exclude: Items | None = None,
    only: Items | None = None,
    max_per: Mapping[str, int] | None = None,
    promote: Iterable[Mapping[str, Any]] | None = None,
    pin: Items | None = None,
    **settings: Any,
) -> Recommender:
    """Fit a model and a re-ranker.

    Args:
        data: The events, from `read`, or from `scan` for a cluster.
        model: `auto`, which chooses and tunes on held-out data, or a model by name or as an object.
        rerank: How context changes the lists: `boost`, `filter` or None, by name or as an object.
        scenario: The scenario to fit, or several: `home`, `next`, `cart`, `again` or `trending`. By default `auto`
            fits every one that the data supports, and a named model those that it is meant for.
        tune: Whether to tune the defaults of a list on held-out data: novelty, repeats and what is
            popular for new users. That costs a few more fits. By default it is done along with the boost, which
            needs those fits anyway, and `auto` always tunes repeats.
        seed: The seed of every random choice. The same data and seed give the same lists.
        rules_from: A model, or its file, whose rules are used here. It is for data with no history of context.
        map: For `rules_from`: a table from its feature values to those here. By default equal values are linked.
        cluster: For data from `scan`: a Dask client, a scheduler's address, or `local`.
        where: A filter for every list, as in `Recommender.recommend`. This and the next five are the model's
            default rules. They do not change what it learns, and a request's own rules apply on top of them.
        exclude: Items that no list may hold, such as postage.
        only: The only items that a list may hold.
        max_per: The most items of a list that may share a value, by column.
        promote: Factors on the scores of matching items.
        pin: Items to list first.
        **settings: Settings of the model or the re-ranker, such as `factors=64`, `min_support=0.01` or `remote`.

    Returns:
        The recommender. Its `notes` say what was chosen, and on what evidence.

    Raises:
        ContextRecError: A name or a setting cannot be used, there are no events, or the model would not fit in
            memory.

    Example:
        >>> import contextrec as cr
        >>> cr.fit(cr.datasets.demo(), "ials", rerank=None, factors=8).model.factors
        8
    """
    # Training is imported on first use, so that a process that only serves starts sooner.
    from contextrec.training.borrowing import with_borrowed_rules
    from contextrec.training.fit import fit_recipe
    from contextrec.training.options import Recipe, checked_scenarios, checked_seed, resolve
    from contextrec.training.origin import origin_of

    (chosen,), (reranker,) = resolve([model], [rerank], settings)
    recipe = Recipe(
        chosen,
        reranker,
        seed=checked_seed(seed),
        tune=tune,
        scenarios=checked_scenarios(scenario),
        borrows_rules=rules_from is not None,
    )
    if rules_from is None and map is not None:
        text = "{--map} goes with {--rules-from}, which names the model whose rules are mapped."
        raise SettingError(text, "map", code="map_without_rules")
    if isinstance(data, Scanned) != (cluster is not None):
        text = "A fit on a cluster needs both data from contextrec.scan and {--cluster}. Give both, or neither."
        raise SettingError(text, "cluster", code="cluster_mismatch")
    sources = data.find_sources() if isinstance(data, Scanned) else checked_data(data).sources
    origin = origin_of(sources, recipe, rules_from=rules_from, map=map, cluster=cluster)
    if rules_from is not None and not isinstance(rules_from, Recommender):
        rules_from = load(rules_from, events=None)
    rules = RuleSet.of(Request(where=where, exclude=exclude, only=only, max_per=max_per, promote=promote, pin=pin))
    if rules != NO_RULES and isinstance(data, Dataset):  # so that a misspelt column does not cost a whole fit
        check_default_rules(rules, data.catalogue, data.context.timezone)

    fitted = data.fit_on(cluster, recipe) if isinstance(data, Scanned) else fit_recipe(data, recipe)
    if rules_from is not None:
        fitted = with_borrowed_rules(fitted, rules_from.fitted, map, reranker)
    if rules != NO_RULES:
        notes = check_default_rules(rules, fitted.catalogue, fitted.context.timezone)
        fitted = replace(fitted, default_rules=rules.arguments(), notes=[*fitted.notes, *notes])
    return Recommender(replace(fitted, origin=origin), store=_store_of_fit(fitted))


def load(
    path: StrPath,
    *,
    events: StrPath | Literal["auto"] | None = "auto",
    remotes: Mapping[str, Any] | None = None,
    mapped: bool = False,
    beside: StrPath | None = None,
) -> Recommender:
    """Open a model file of this release or an earlier one. No code from the file runs.

    Args:
        path: The file.
        events: The live store whose later events, erased users and hidden items the answers honour: a file or a
            `postgresql://` URL. By default it is the database beside the model, or else one that the model's fit read.
            None opens no store.
        remotes: Where a cross-domain model's other domains are now: a URL, a path or a frame for each name.
        mapped: Map the file into memory in place of reading it. That is faster, and processes share the memory, but
            the file must not be rewritten in place.
        beside: For a copy of a model file: the original, beside which its live store and any parts lie.

    Returns:
        The recommender.

    Raises:
        ContextRecError: The file or its live store is missing, damaged or of a later release, or the file needs a
            class of your own that is not imported.

    Example:
        >>> import contextrec as cr
        >>> cr.fit(cr.datasets.demo(), "ease").save("films.crec")
        >>> len(cr.load("films.crec").recommend("42"))
        10
    """
    fitted, version = model_file.load(path, mapped=mapped, beside=beside)
    scorer = fitted.pipeline.scorer
    for name, source in (remotes or {}).items():
        if name not in scorer.remote_names():
            raise SettingError(unknown("remote domain", name, scorer.remote_names()), "remote")
        scorer.connect(name, source)

    if events != "auto":
        return Recommender(fitted, version, store=None if events is None else open_reader(events))
    usual = default_path(Path(beside or path).expanduser())
    store = open_reader(usual) if usual.exists() else _store_of_fit(fitted)
    return Recommender(fitted, version, store=store, awaited=usual.absolute())


def _store_of_fit(fitted: FittedModel) -> "EventsReader | None":
    """The first store that the fit read, unless its file is gone. A server that cannot be reached is an error."""
    for name in fitted.live.paths:
        if is_postgresql(name) or Path(name).is_file():
            return reopen(name)
    return None


def mine_rules(
    data: Dataset,
    min_support: float = 0.0001,
    min_confidence: float = 0.0,
    min_lift: float = 1.0,
    *,
    max_length: int | None = None,
    positive: float | None = None,
    denominator: Literal["positive", "all"] = "positive",
) -> RuleRows:
    """Find association rules from context to one item feature, with no model. Each positive event is a transaction.

    Args:
        data: Events with context and item features.
        min_support: The least share of transactions that hold both sides of a rule.
        min_confidence: The least share of the context's transactions that hold the feature.
        min_lift: A rule's lift must be strictly above this.
        max_length: The most conditions in a rule. None means 3, or fewer with over 14 context keys.
        positive: The least rating of a transaction. None means the data's own threshold.
        denominator: Whether shares are taken of the `positive` events or of `all`.

    Returns:
        Rows of `context`, `feature`, `value`, `count`, `support`, `confidence` and `lift`, with the rules that chance
        explains least first. Call the result with a context for the rules that hold there.

    Raises:
        ContextRecError: A threshold cannot be used, or there would be too many rules.

    Example:
        >>> import contextrec as cr
        >>> cr.mine_rules(cr.datasets.demo(), min_confidence=0.3)({"companion": "kids"})[0].value
        'Animation'
    """
    settings = RuleSettings(
        min_support=min_support,
        min_confidence=min_confidence,
        min_lift=min_lift,
        max_length=max_length,
        positive=positive,
        denominator=denominator,
    )
    return RuleRows(mine(checked_data(data), settings), data.context, data.catalogue, data.users.index)


def checked_data(data: Any) -> Dataset:
    """Return `data` if it is a data set."""
    if not isinstance(data, Dataset):
        text = "Expected a data set, but got a {type}. Pass it through contextrec.read first."
        raise DataError(text, code="not_a_dataset", type=type(data).__name__)
    return data
