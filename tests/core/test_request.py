"""Python's signatures and docstrings derive from `Request`."""

import inspect

import pytest

import contextrec as cr
from contextrec.core.request import Request, request_options, takes_request


def defaults_of(function):
    return {name: parameter.default for name, parameter in inspect.signature(function).parameters.items()}


@pytest.mark.parametrize(
    ("method", "own_defaults"),
    [("recommend", {}), ("recommend_all", {"explain": False}), ("recommend_many", {"explain": False})],
)
def test_each_method_shows_and_documents_every_option(method, own_defaults):
    function = getattr(cr.Recommender, method)
    assert (Request()._asdict() | own_defaults).items() <= defaults_of(function).items()
    assert not [name for name in Request._fields if f"{name}: " not in function.__doc__]


def test_similar_takes_only_the_options_that_need_no_user():
    names = {option.name for option in request_options(similar=True)}
    assert {"n", "exclude", "only", "where"} <= names and names.isdisjoint({"novelty", "include_seen"})
    assert names == defaults_of(cr.Recommender.similar).keys() & set(Request._fields)


def test_a_functions_own_parameter_wins_and_no_wrapper_is_added():
    def lists(n=3, **options):
        return n, options

    assert takes_request()(lists) is lists
    assert defaults_of(lists)["n"] == 3 and "options" not in defaults_of(lists)


def test_a_misspelt_option_is_not_ignored(fitted):
    with pytest.raises((TypeError, cr.ContextRecError), match="exlude"):
        fitted.recommend("42", exlude="1")
