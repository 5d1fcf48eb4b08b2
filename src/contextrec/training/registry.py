"""Models by name. A model is found by lying in `contextrec.models`."""

import pkgutil
from functools import cache
from importlib import import_module

from contextrec import models
from contextrec.core.stored import BY_CLASS
from contextrec.models.base import Model


@cache
def named_models() -> dict[str, type[Model]]:
    """Return every model that users can ask for, in order of name."""
    for module in pkgutil.iter_modules(models.__path__):
        import_module(f"{models.__name__}.{module.name}")
    import_module("contextrec.cross_domain.model")
    ours = [cls for cls in BY_CLASS if issubclass(cls, Model) and cls.__module__.startswith("contextrec.")]
    by_name = {cls.name(): cls for cls in ours if cls.named}
    return dict(sorted(by_name.items()))


def models_that(ability: str) -> str:
    """Return the names of the models that declare an ability, such as `predicts`, as text for a message."""
    return ", ".join(name for name, cls in named_models().items() if getattr(cls, ability))
