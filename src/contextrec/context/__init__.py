"""From context to items: rule mining, the published filter, and the boost."""

# Importing a module registers its components, and a model file may hold any of these.
from contextrec.context import boost, filter  # noqa: F401
