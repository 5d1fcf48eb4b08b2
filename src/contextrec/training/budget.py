"""How much memory and time a fit may take."""

import time

from contextrec.core.errors import CapacityError
from contextrec.data.training_data import TrainingData
from contextrec.kernels.limits import available_memory
from contextrec.models.base import Model
from contextrec.training.registry import named_models

GB = 2**30
USABLE_MEMORY = 0.8  # the share of the machine's that one model may take
LEAN_MODELS = ("ials", "rp3beta", "toppop")  # suggested in place of one that is too large


def machine_memory() -> float:
    """Return the machine's memory in bytes, or the container's where that is less."""
    return available_memory()


def check_memory(model: Model, data: TrainingData) -> None:
    """Raise a `CapacityError` if fitting the model would take more memory than there is."""
    needed, usable = model.memory(data), USABLE_MEMORY * machine_memory()
    if needed <= usable:
        return
    lean = [name for name in LEAN_MODELS if named_models()[name]().memory(data) <= usable]
    raise CapacityError(
        "{model} needs about {needed:,.1f} GB for {users:,} users and {items:,} items, and {usable:.1f} GB can be had. "
        "Use a smaller setting, or one that fits as it comes: {lean}.",
        code="model_too_large",
        model=str(model),
        needed=needed / GB,
        users=len(data.users),
        items=len(data.items),
        usable=usable / GB,
        lean=", ".join(lean),
    )


class Clock:
    """Spends estimated seconds, so that a search takes the same steps on every machine.

    Attributes:
        strict: Whether a user set the budget. The real time then counts too.
        refused: The number of steps that there was no time for.
    """

    def __init__(self, seconds: float, *, strict: bool) -> None:
        self.strict = strict
        self.refused = 0
        self._budget = seconds
        self._spent = 0.0
        self._start = time.monotonic()

    def affords(self, seconds: float, reserve: float = 0) -> bool:
        """Return whether a step fits in, with `reserve` left over. If so, it is paid for."""
        spent = max(self._spent, time.monotonic() - self._start) if self.strict else self._spent
        if spent + seconds + reserve > self._budget:
            self.refused += 1
            return False
        self._spent += seconds
        return True
