"""The id of a list. It carries all that crediting an event needs, signed, so no list has to be stored.

An id reads `EXPERIMENT.DAY.VARIANT.SCENARIO.UNIT.RANDOM.SIGNATURE`. Callers must treat it as opaque.
"""

import hashlib
import hmac
import random
import re

from contextrec.live.counts import Experiment, ListKey

_FORM = re.compile(r"([0-9]{1,9})\.[-.0-9a-z]{1,100}\.[0-9a-f]{16}")


def issue(experiment: Experiment, key: ListKey) -> str:
    """Return a new id for a list that is counted under `key`."""
    variant = list(experiment.shares).index(key.variant)
    unit = "" if key.unit is None else f"{key.unit:x}"
    nonce = random.getrandbits(48)  # it only tells lists apart, so it need not be secret
    fields = f"{key.experiment}.{key.day}.{variant}.{key.scenario}.{unit}.{nonce:x}"
    return f"{fields}.{_signature(experiment, fields)}"


def experiment_number(list_id: object) -> int | None:
    """Return the experiment that an id claims to be from, or None if it does not look like an id."""
    match = _FORM.fullmatch(list_id) if isinstance(list_id, str) else None
    return int(match[1]) if match else None


def read(experiment: Experiment, list_id: str) -> ListKey | None:
    """Return the key of a list, or None if its id is not one that this experiment issued."""
    fields, _, signature = list_id.rpartition(".")
    if not hmac.compare_digest(signature, _signature(experiment, fields)):
        return None
    _, day, variant, scenario, unit, _ = fields.split(".")
    name = list(experiment.shares)[int(variant)]
    return ListKey(experiment.number, int(day), int(unit, 16) if unit else None, name, scenario)


def _signature(experiment: Experiment, fields: str) -> str:
    return hashlib.blake2b(fields.encode(), key=experiment.secret, person=b"list", digest_size=8).hexdigest()
