"""CrossDomain: collaborative filtering with help from other domains (Berkovsky, Kuflik and Ricci 2007)."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from contextrec.core.errors import RemoteError, SettingError
from contextrec.core.notes import Note, counted
from contextrec.core.settings import setting
from contextrec.core.stored import stored
from contextrec.cross_domain import correlations
from contextrec.cross_domain.blend import CrossDomainBlend, DomainWeights, training_vectors
from contextrec.cross_domain.messages import EXACT, SHARE_FLAG, Question
from contextrec.cross_domain.methods import KIND_NEEDED, CentralizedScorer, DistributedScorer
from contextrec.cross_domain.network import Network, sendable
from contextrec.cross_domain.rating_terms import LOCAL
from contextrec.cross_domain.regression import TasteRegression
from contextrec.cross_domain.remotes import Remotes
from contextrec.cross_domain.replies import Reply
from contextrec.data.dataset import Dataset
from contextrec.models.base import Model, Scorer
from contextrec.models.toppop import TopPop
from contextrec.models.user_neighborhood import UserSimilarity

CHANCE_OVERLAP = 0.03
"""Up to this share of users may have a taste vector from noise alone."""
MOST_USERS_CHECKED = 20_000
"""The overlap with a remote is counted on this many of our users."""


@stored("model/cross-domain")
@dataclass(frozen=True)
class CrossDomain(UserSimilarity, Model):
    """User-based filtering in which other domains reply about the users that they share with this one.

    Beside the settings it takes `remotes`, which maps each other domain's name to a node's URL, a file, a frame or a
    data set. The method `auto` picks its own similarities, and is tuned by `contextrec.fit`.

    Example:
        >>> import contextrec as cr
        >>> films = cr.datasets.demo()
        >>> model = cr.CrossDomain(method="neighborhood", remotes={"twin": films})
        >>> cr.fit(films, model, rerank=None).notes[0]
        'twin knows 600 of 600 users here.'
    """

    method: Literal["auto", "local", "centralized", "peers", "neighborhood", "prediction"] = setting(
        "auto", "what the other domains reply"
    )
    correlation: Literal["uniform", "content", "ratings"] = setting(
        "uniform", "for `neighborhood`: how domains are weighted"
    )
    neighbors: int = setting(20, "users in a reply, and behind a prediction", low=1)
    domain_by: str | None = setting(None, "cut one catalogue into domains by this feature")
    shared_items: bool = setting(default=False, about="whether an item id means the same item in every domain")
    use_remotes: bool = setting(default=True, about="false gives `auto` with no help from the other domains")
    timeout: float = setting(5.0, "seconds to wait for a node", high=3600, above=True)
    remotes: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False, metadata={"stored": False})
    tuned: tuple[Model, DomainWeights] | None = field(
        default=None, compare=False, repr=False, metadata={"stored": False}
    )
    """For `auto`: the local model and the weights, which training supplies."""
    predicts = True
    takes_remotes: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "finds_similar", self.method == "auto")
        if not isinstance(self.remotes, Mapping) or not all(_is_domain_name(name) for name in self.remotes):
            text = "Give remotes as a name for each file or URL, other than {reserved!r}."
            raise SettingError(text, "remotes", code="bad_remote_name", reserved=LOCAL)

    @classmethod
    def name(cls) -> str:
        """Return the name that `fit` and the command line take."""
        return "cross-domain"

    @property
    def selector(self) -> str | None:
        """The search that training must run before this model can be fitted, if any."""
        return "cross-domain" if self.method == "auto" else None

    def uses_outside_data(self) -> bool:
        """Return whether there are remotes, whose data a split of our events does not reach."""
        return bool(self.remotes)

    def with_remotes(self, remotes: Mapping[str, Any]) -> Self:
        """Return a copy with these remotes in place of its own.

        Args:
            remotes: By name: a node's URL, a file, a frame or a data set.

        Raises:
            SettingError: A name is empty, reserved or not text.
        """
        return replace(self, remotes=remotes)

    def without_remotes(self) -> "CrossDomain | None":
        """Return the same model with no help from other domains, or None if it has none as it is."""
        has_other_domains = bool(self.remotes or self.domain_by)
        if self.method == "local" or not self.use_remotes or not has_other_domains:
            return None
        if self.method == "auto":
            return replace(self, use_remotes=False)
        return replace(self, method="local")

    def network(self, data: Dataset) -> Network:
        """Return `data` together with the other domains. None is asked yet.

        Raises:
            SettingError: There are both remotes and `domain_by`, or one of them is not valid.
        """
        return Network.of(
            data, self.remotes, domain_by=self.domain_by, shared_items=self.shared_items, timeout=self.timeout
        )

    def fit(self, data: Dataset, seed: int) -> Scorer:
        """Check the remotes, and learn from the events.

        Args:
            data: The training events of this domain.
            seed: The seed of the local model of `auto`.

        Returns:
            The scorer.

        Raises:
            RemoteError: A remote does not answer, or does not share what the method needs.
            SettingError: The method is `auto`, and has not been tuned.
        """
        network = self.network(data)
        notes = self.check_remotes(network)
        if self.method == "auto":
            return self._fit_blend(data, network, notes, seed)
        scorer_class = CentralizedScorer if self.method == "centralized" else DistributedScorer
        return scorer_class(
            network=network,
            method=self.method,
            similarity=self.similarity_settings(),
            neighbors=self.neighbors,
            correlations=self.correlations(network) if self.method == "neighborhood" else {},
            fit_notes=notes,
        )

    def _fit_blend(self, data: Dataset, network: Network, notes: list[Note], seed: int) -> CrossDomainBlend:
        if self.tuned is None:
            text = "method=auto needs tuning. Pass the model to contextrec.fit."
            raise SettingError(text, "method", code="needs_tuning")
        local_model, weights = self.tuned
        popular = TopPop(positive=True, people=True).fit(data, seed)
        shares = popular.scores / np.float32(max(network.neighborhood.users_with_likes, 1))
        regressions = {}
        for weight in weights.tastes:
            vectors = training_vectors(network, weight.domain)
            regressions[weight.domain] = TasteRegression.fit(vectors, network.neighborhood.likes)
        return CrossDomainBlend(
            network=network,
            local=local_model.fit(data, seed),
            popular=replace(popular, scores=shares),
            weights=weights,
            fit_notes=notes,
            regressions=regressions,
        )

    def check_remotes(self, network: Network) -> list[Note]:
        """Check that each remote of a `network` can serve the method.

        Returns:
            Notes on how far each overlaps with our users.

        Raises:
            RemoteError: A remote does not answer, or does not share what the method needs.
        """
        if network.parts or self.method == "local":
            return []
        if not self.remotes:
            text = "No other domain was named ({--remote} or {--domain-by}), so this model is local."
            return [Note("no_other_domain", text)]
        active_users = np.flatnonzero(network.neighborhood.sizes)[:MOST_USERS_CHECKED]
        ids = [sendable(network.users.ids[user]) for user in active_users.tolist()]
        notes = []
        for name, about in network.remotes.ask(Question("about", ids), trace=None).items():
            self._check_shares(name, about, rated=network.neighborhood.feedback.rated)
            if about.domain != name:
                text = "The node at the address of {domain} calls itself {own_name!r}."
                notes.append(Note("domain_name_differs", text, domain=name, own_name=about.domain[:80]))
            if any(kind in EXACT for kind in about.shares):
                notes.append(_overlap_note(name, known=int(about.known.sum()), users=len(ids)))
            else:
                has_vector = network.tastes(ids, name).vectors.any(axis=1)
                notes.append(_private_overlap_note(name, with_vector=int(has_vector.sum()), users=len(ids)))
        if self.method == "prediction" and not self.shared_items:
            text = (
                "Items are scoped by domain, so no remote predicts them. "
                "If ids mean the same everywhere, pass {--set:shared_items=true}."
            )
            notes.append(Note("items_not_shared", text))
        return notes

    def _check_shares(self, name: str, about: Reply, *, rated: bool) -> None:
        if self.method == "auto":
            if "tastes" not in about.shares and "similarities" not in about.shares:
                raise RemoteError(
                    "method=auto needs tastes or similarities, and {domain} shares neither. "
                    "Its owner can add one to {flag}.",
                    code="not_shared",
                    domain=name,
                    flag=SHARE_FLAG,
                )
        elif KIND_NEEDED[self.method] not in about.shares:
            raise RemoteError(
                "method={method} needs {kind}, which {domain} does not share. "
                "Its owner can add that to {flag}. With a default node, use method=auto.",
                code="not_shared",
                method=self.method,
                kind=KIND_NEEDED[self.method],
                domain=name,
                flag=SHARE_FLAG,
            )
        elif self.method in ("centralized", "prediction") and bool(about.scale) != rated:
            raise RemoteError(
                "method={method} pools ratings, but only one of {domain} and this data has any. Use method=auto.",
                code="feedback_differs",
                method=self.method,
                domain=name,
            )

    def correlations(self, network: Network) -> dict[str, dict[str, float]]:
        """Return `cor(d, t)` for every two domains of a `network`. Empty means uniform.

        Raises:
            RemoteError: A remote does not answer, or does not share what the correlation needs.
            DataError: The correlation is by content, and a domain has no item text.
        """
        if self.correlation == "uniform":
            return {}
        question = Question(correlations.KIND_NEEDED[self.correlation])
        replies = network.remotes.ask(question, trace=None)
        if not network.parts:  # then our own domain is not among those
            (whole,) = network.targets
            replies |= Remotes.of({whole.name: network.node(whole)}, self.timeout).ask(question, trace=None)
        if self.correlation == "content":
            table = correlations.by_content(replies)
        else:
            table = correlations.by_ratings(replies, shared_items=network.shared_items)
        by_target = {}
        for target, row in zip(replies, table.tolist(), strict=True):
            by_target[target] = dict(zip(replies, row, strict=True))
        return by_target


def _is_domain_name(name: object) -> bool:
    return isinstance(name, str) and name not in ("", LOCAL)


def _overlap_note(name: str, known: int, users: int) -> Note:
    if known:
        text = "{domain} knows {known:,} of {users} here."
        return Note("domain_overlap", text, domain=name, known=known, users=counted(users, "user"))
    text = "{domain} shares no user with this data, so it cannot help. Check that both write user ids alike."
    return Note("no_shared_users", text, domain=name)


def _private_overlap_note(name: str, with_vector: int, users: int) -> Note:
    code, text = "domain_overlap", "{domain} has a taste vector for {known:,} of {users} here."
    if with_vector <= CHANCE_OVERLAP * users:
        code = "no_shared_users"
        text += (
            " Noise alone gives about as many, so it shares no user with this data, or has too few events for its "
            "epsilon. Check that both write user ids alike."
        )
    return Note(code, text, domain=name, known=with_vector, users=counted(users, "user"))
