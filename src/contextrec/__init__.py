"""Explained, context-aware recommendations from a table of ratings or events.

Example:
    >>> import contextrec as cr
    >>> recommender = cr.fit(cr.datasets.demo())
    >>> len(recommender.recommend("42", context={"companion": "kids"}, n=3))
    3

`__init__.pyi` lists the whole public surface. Each name is imported on first use, so that `--help` is instant.
"""

import lazy_loader

__version__ = "0.2.0.dev0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
