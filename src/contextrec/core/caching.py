"""Remembering results without keeping the objects behind them alive."""

import weakref
from collections.abc import Callable
from functools import lru_cache
from types import MethodType
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])
Argument = TypeVar("Argument")
Result = TypeVar("Result")


def cached_method(method: Method, size: int) -> Method:
    """Return a bound method that remembers its latest `size` results, for its own object to hold.

    A plain `lru_cache` would refer back to that object. The cycle would keep a whole model in memory until the next
    full garbage collection.
    """
    bound = cast(MethodType, method)
    function, owner = bound.__func__, weakref.ref(bound.__self__)

    def call(*arguments: Any, **keywords: Any) -> Any:
        return function(owner(), *arguments, **keywords)

    return cast(Method, lru_cache(size)(call))


def cached_by_identity(function: Callable[[Argument], Result]) -> Callable[[Argument], Result]:
    """Remember the result for each argument, such as an array that nobody changes, for as long as that lives."""
    results: dict[int, Result] = {}

    def call(argument: Argument) -> Result:
        key = id(argument)
        if key not in results:
            results[key] = function(argument)
            weakref.finalize(argument, results.pop, key, None)
        return results[key]

    return call
