"""How much memory and time a fit may take."""

import time

from contextrec.core.errors import CapacityError
from contextrec.data.training_data import TrainingData
from contextrec.kernels.limits import available_memory
from contextrec.models.base import Model
from contextrec.training.registry import named_models

GB = 2**30


def machine_memory() -> float:
    """In bytes: the machine's, or the container's where that is less."""
    return available_memory()


def check_memory(model: Model, data: TrainingData) -> None:
    needed, there = model.memory(data), 0.8 * machine_memory()
    if needed > there:
        lean = [name for name in ("ials", "rp3beta", "toppop") if named_models()[name]().memory(data) <= there]
        raise CapacityError(
            f"{model} needs about {needed / GB:,.1f} GB for {len(data.users):,} users and {len(data.items):,} items, "
            f"and {there / GB:.1f} GB can be had. Use a smaller setting, or one that fits as it comes: "
            f"{', '.join(lean)}."
        )


class Clock:
    """Spends estimated seconds, so that a search takes the same steps on every machine.

    A `strict` budget, which a user set, also watches the real time.
    """

    def __init__(self, seconds: float, strict: bool) -> None:
        self._seconds, self._strict, self._spent, self._start = seconds, strict, 0.0, time.monotonic()
        self.refused = 0

    def affords(self, seconds: float, reserve: float = 0) -> bool:
        """Whether a step fits in, with `reserve` left over. If so, it is paid for."""
        spent = max(self._spent, time.monotonic() - self._start) if self._strict else self._spent
        if spent + seconds + reserve > self._seconds:
            self.refused += 1
            return False
        self._spent += seconds
        return True
