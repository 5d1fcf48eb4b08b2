"""Remembering a method's results without keeping its object alive."""

import weakref
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


def cached_method(method: Method, size: int) -> Method:
    """Return a bound method that remembers its latest `size` results, for its own object to hold.

    A plain `lru_cache` would refer back to that object. The cycle would keep a whole model in memory until the next
    full garbage collection.
    """
    reference = weakref.WeakMethod(method)

    def call(*arguments: Any, **keywords: Any) -> Any:
        return cast(Method, reference())(*arguments, **keywords)

    return cast(Method, lru_cache(size)(call))
