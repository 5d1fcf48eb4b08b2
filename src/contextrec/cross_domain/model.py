"""CrossDomain: collaborative filtering with help from other domains (Berkovsky, Kuflik and Ricci 2007)."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from contextrec.core.errors import RemoteError, SettingError
from contextrec.core.notes import counted
from contextrec.core.settings import setting
from contextrec.core.stored import stored
from contextrec.cross_domain import correlations
from contextrec.cross_domain.blend import CrossDomainBlend, DomainWeights, training_vectors
from contextrec.cross_domain.messages import EXACT, Question
from contextrec.cross_domain.methods import CentralizedScorer, DistributedScorer
from contextrec.cross_domain.network import Network, sendable
from contextrec.cross_domain.rating_terms import LOCAL
from contextrec.cross_domain.regression import TasteRegression
from contextrec.cross_domain.remotes import Remotes, Reply
from contextrec.data.dataset import Dataset
from contextrec.models.base import Model, Scorer
from contextrec.models.toppop import TopPop
from contextrec.models.user_neighborhood import UserSimilarity

CHANCE_OVERLAP = 0.03
"""Up to this share of users may have a taste vector from noise alone."""
NEEDS = {"centralized": "ratings", "peers": "peers", "neighborhood": "similarities", "prediction": "predictions"}


@stored("model/cross-domain")
@dataclass(frozen=True)
class CrossDomain(UserSimilarity, Model):
    """User-based filtering in which other domains reply about the users that they share with this one.

    `remotes` maps a name to a URL, a file, a frame or a data set. `auto` picks its own similarities.
    """

    method: Literal["auto", "local", "centralized", "peers", "neighborhood", "prediction"] = setting(
        "auto", "what the other domains reply"
    )
    correlation: Literal["uniform", "content", "ratings"] = setting(
        "uniform", "for `neighborhood`: how domains are weighted"
    )
    neighbors: int = setting(20, "users in a reply, and behind a prediction", 1)
    domain_by: str | None = setting(None, "cut one catalogue into domains by this feature")
    shared_items: bool = setting(False, "whether an item id means the same item in every domain")
    use_remotes: bool = setting(True, "false gives `auto` with no help from the other domains")
    timeout: float = setting(5.0, "seconds to wait for a node", high=3600, above=True)
    remotes: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False, metadata={"stored": False})
    tuned: tuple[Model, DomainWeights] | None = field(
        default=None, compare=False, repr=False, metadata={"stored": False}
    )
    """For `auto`: the local model and the weights, which training supplies."""
    predicts = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "finds_similar", self.method == "auto")
        if not isinstance(self.remotes, Mapping) or not all(
            isinstance(name, str) and name not in ("", LOCAL) for name in self.remotes
        ):
            raise SettingError(f"Give remotes as a name for each file or URL, other than {LOCAL!r}.", "remotes")

    @classmethod
    def name(cls) -> str:
        return "cross-domain"

    def uses_outside_data(self) -> bool:
        return bool(self.remotes)

    def without_remotes(self) -> "CrossDomain | None":
        """The same model with no help from other domains; None if it has none as it is."""
        if self.method == "local" or not self.use_remotes or not (self.remotes or self.domain_by):
            return None
        return replace(self, use_remotes=False) if self.method == "auto" else replace(self, method="local")

    def network(self, data: Dataset) -> Network:
        return Network.of(data, self.remotes, self.domain_by, self.shared_items, self.timeout)

    def fit(self, data: Dataset, seed: int) -> Scorer:
        network = self.network(data)
        said = self.introduce(network)
        if self.method != "auto":
            weights = self.correlations(network) if self.method == "neighborhood" else {}
            scorer = CentralizedScorer if self.method == "centralized" else DistributedScorer
            return scorer(network, self.method, self.likeness, self.neighbors, weights, said)
        if self.tuned is None:
            raise SettingError("method=auto needs tuning. Pass the model to contextrec.fit.", "method")
        popular = TopPop(positive=True, people=True).fit(data, seed)
        fans = int(np.count_nonzero(network.people.likes.lengths()))
        popular = replace(popular, scores=popular.scores / np.float32(max(fans, 1)))
        local, tuned_weights = self.tuned
        regressions = {
            weight.domain: TasteRegression.fit(training_vectors(network, weight.domain), network.people.likes)
            for weight in tuned_weights.tastes
        }
        return CrossDomainBlend(network, local.fit(data, seed), popular, tuned_weights, said, regressions)

    def introduce(self, network: Network) -> list[str]:
        """Check that each remote answers and shares what the method needs, and say how far it overlaps."""
        if network.parts or self.method == "local":
            return []
        if not self.remotes:
            return ["No other domain was named (--remote or --domain-by), so this model is local."]
        ours = [sendable(network.users.ids[user]) for user in np.flatnonzero(network.people.sizes)[:20_000].tolist()]
        said = []
        for name, reply in network.remotes.ask(Question("about", ours), None).items():
            self._check_offer(name, reply, rated=network.people.feedback.rated)
            if reply.domain != name:
                said.append(f"The node at the address of {name} calls itself {reply.domain[:80]!r}.")
            if any(kind in EXACT for kind in reply.shares):
                said.append(_overlap(name, int(reply.known.sum()), len(ours)))
            else:
                vectors = network.tastes(ours, None, [name])[name].vectors
                said.append(_private_overlap(name, int(vectors.any(axis=1).sum()), len(ours)))
        if self.method == "prediction" and not self.shared_items:
            said.append(
                "Items are scoped by domain, so no remote predicts them. "
                "If ids mean the same everywhere, set shared_items=true."
            )
        return said

    def _check_offer(self, name: str, reply: Reply, *, rated: bool) -> None:
        if self.method == "auto":
            if not {"tastes", "similarities"} & set(reply.shares):
                raise RemoteError(
                    f"method=auto needs tastes or similarities, and {name} shares neither. "
                    "Its owner can add one to --share."
                )
        elif NEEDS[self.method] not in reply.shares:
            raise RemoteError(
                f"method={self.method} needs {NEEDS[self.method]}, which {name} does not share. "
                "Its owner can add that to --share. With a default node, use method=auto."
            )
        elif self.method in ("centralized", "prediction") and bool(reply.scale) != rated:
            raise RemoteError(
                f"method={self.method} pools ratings, but only one of {name} and this data has any. Use method=auto."
            )

    def correlations(self, network: Network) -> dict[str, dict[str, float]]:
        """`cor(d, t)` for every two domains. Empty means uniform."""
        if self.correlation == "uniform":
            return {}
        question = Question(correlations.NEEDS[self.correlation])  # type: ignore[arg-type]
        replies = network.remotes.ask(question, None)
        if not network.parts:
            (whole,) = network.targets
            replies |= Remotes({whole.name: ""}, {whole.name: network.node(whole)}, self.timeout).ask(question, None)
        table = (
            correlations.by_content(replies)
            if self.correlation == "content"
            else correlations.by_ratings(replies, network.shared_items)
        )
        return {
            target: dict(zip(replies, row, strict=True)) for target, row in zip(replies, table.tolist(), strict=True)
        }


def _overlap(name: str, known: int, users: int) -> str:
    if known:
        return f"{name} knows {known:,} of {counted(users, 'user')} here."
    return f"{name} shares no user with this data, so it cannot help. Check that both write user ids alike."


def _private_overlap(name: str, with_vector: int, users: int) -> str:
    text = f"{name} has a taste vector for {with_vector:,} of {counted(users, 'user')} here."
    if with_vector > CHANCE_OVERLAP * users:
        return text
    return (
        f"{text} Noise alone gives about as many, so it shares no user with this data, or has too few events for its "
        "epsilon. Check that both write user ids alike."
    )
