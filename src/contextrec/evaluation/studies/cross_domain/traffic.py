"""How many bytes each method would send between the domains."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from contextrec.cross_domain.messages import Answer, Question
from contextrec.cross_domain.model import CrossDomain
from contextrec.cross_domain.network import Network
from contextrec.cross_domain.node import Node
from contextrec.cross_domain.remotes import Remotes
from contextrec.data.dataset import Dataset
from contextrec.pipeline.fitted import FittedModel

METERED_USERS = 100
METERED_TIMEOUT = 600


@dataclass
class _MeteredTransport:
    """A transport that counts the bytes that HTTP would carry."""

    node: Node
    size: int = 0

    def ask(self, question: Question, *, patient: bool = False) -> Answer:
        answer = self.node.ask(question)
        for message in (question, answer):
            self.size += len(json.dumps(vars(message), separators=(",", ":")))
        return answer


def bytes_per_user(model: CrossDomain, fitted: FittedModel, test: Dataset) -> float:
    """Return the traffic for one user's predictions, over a sample of users who are asked about one at a time."""
    scorer: Any = fitted.pipeline.scorer
    network: Network = replace(scorer.network)
    meters = {target.name: _MeteredTransport(network.node(target)) for target in network.targets if target.name}
    vars(network)["remotes"] = Remotes.of(meters, METERED_TIMEOUT)  # in place of the cached property
    users = np.unique(test.user)
    if model.method == "centralized":  # all ratings move once, for all users
        network.remotes.ask(Question("ratings"), trace=None)
    else:
        metered_scorer = replace(scorer, network=network)
        users = users[:: max(1, len(users) // METERED_USERS)]
        for user in users:
            items = test.item[test.user == user]
            metered_scorer.predict(fitted.queries(np.array([user])), np.zeros_like(items), items)
    return sum(meter.size for meter in meters.values()) / len(users)
