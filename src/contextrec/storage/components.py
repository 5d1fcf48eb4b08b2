"""Making sure that every component which a model file may hold is registered before one is read."""

from importlib import import_module

from contextrec.training.registry import named_models

# With what they import, these define all components besides the models' own.
_MODULES = ("context", "pipeline.fitted", "ranker.best_items", "ranker.blend", "storage.partitioned")


def register_components() -> None:
    """Import every module that defines a stored component, since `stored` registers a class as it is defined."""
    named_models()
    for module in _MODULES:
        import_module(f"contextrec.{module}")
