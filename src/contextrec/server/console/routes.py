"""The routes that the console draws from. They only read, and no list that they give counts in an experiment."""

import threading
from typing import Annotated
from weakref import WeakKeyDictionary

from fastapi import FastAPI, Query

from contextrec.data.vocabulary import as_id
from contextrec.pipeline.queries import listed_users
from contextrec.recommender import Recommender
from contextrec.server.console import items, rules, schemas
from contextrec.server.console.explore import explore
from contextrec.server.console.files import add_page_files
from contextrec.server.console.search import ItemSearch
from contextrec.server.console.traffic import traffic
from contextrec.server.schemas import MAX_TEXT_LENGTH, Recommend
from contextrec.server.variants import Variants

SAMPLE_USERS = 20
MAX_CONTEXT_VALUES = 500
SEARCH_RESULTS = 6

Name = Annotated[str | None, Query(max_length=MAX_TEXT_LENGTH)]


class Searches:
    """Each model's search index. It is built at the first search, and freed with its model."""

    def __init__(self) -> None:
        self._indexes: WeakKeyDictionary[Recommender, ItemSearch] = WeakKeyDictionary()
        self._lock = threading.Lock()  # or each key that is typed would start a build of its own

    def of(self, recommender: Recommender) -> ItemSearch:
        """Return the index of the model's catalogue as it is now."""
        with self._lock:
            catalogue = recommender.overlay.catalogue()
            index = self._indexes.get(recommender)
            if index is None or not index.covers(catalogue):
                index = ItemSearch(catalogue, recommender.fitted.pipeline.novelty.popularity, earlier=index)
                self._indexes[recommender] = index
            return index


def add_console(app: FastAPI, variants: Variants) -> None:
    """Add the console's files and routes to the service."""
    add_page_files(app)
    searches = Searches()
    _add_item_routes(app, variants, searches)
    _add_rule_routes(app, variants, searches)
    _add_model_routes(app, variants)


def _add_item_routes(app: FastAPI, variants: Variants, searches: Searches) -> None:
    @app.get("/items")
    @app.get("/console/search")
    def search_items(
        *,
        search: Annotated[str, Query(max_length=MAX_TEXT_LENGTH)] = "",
        n: Annotated[int, Query(ge=1, le=schemas.MAX_PAGE)] = SEARCH_RESULTS,
        hidden: Annotated[bool, Query(description="Whether to list hidden items too.")] = True,
        variant: Name = None,
    ) -> list[schemas.Card]:
        """The items that match a title's words or an id: the closest first, and then the most popular."""
        model = variants.served(variant).recommender
        found = searches.of(model).find(search, limit=n, shown=None if hidden else model.overlay.shown())
        ids = model.overlay.catalogue().items.ids
        return items.cards(model, [ids[index] for index in found])

    @app.get("/console/hidden")
    def hidden_items(variant: Name = None) -> list[schemas.Card]:
        """The first of the hidden items."""
        model = variants.served(variant).recommender
        return items.cards(model, model.overlay.hidden()[: schemas.MAX_PAGE])

    @app.post("/console/recommend")
    def recommend(body: Recommend, variant: Name = None) -> schemas.Explored:
        """The list of `POST /recommend`, with the user's history. It is not counted as a list that was shown."""
        model = variants.served(variant).recommender
        return explore(model, body)

    @app.post("/console/item")
    def item(body: schemas.ItemQuery, variant: Name = None) -> schemas.ItemDetails:
        """An item with its neighbours and what it is bought with."""
        model = variants.served(variant).recommender
        return items.item_details(model, as_id(body.item))

    @app.post("/console/audience")
    def audience(body: schemas.ItemQuery, variant: Name = None) -> schemas.Related:
        """The users who would most like an item. With many users it takes a while, so it is asked for apart."""
        model = variants.served(variant).recommender
        return items.audience(model, as_id(body.item))


def _add_rule_routes(app: FastAPI, variants: Variants, searches: Searches) -> None:
    @app.post("/console/context-rules")
    def context_rules(body: schemas.ContextRuleQuery, variant: Name = None) -> schemas.ContextRules:
        """A page of the rules from context to item features."""
        model = variants.served(variant).recommender
        return rules.context_rules(model, body)

    @app.post("/console/basket-rules")
    def basket_rules(body: schemas.RuleQuery, variant: Name = None) -> schemas.BasketRules:
        """A page of the "bought together" rules."""
        model = variants.served(variant).recommender
        return rules.basket_rules(model, searches.of(model), body)

    @app.get("/console/lift-map")
    def lift_map(key: Name = None, feature: Name = None, variant: Name = None) -> schemas.LiftMap:
        """The lifts from each value of a context key to each value of a feature."""
        model = variants.served(variant).recommender
        return rules.lift_map(model, key, feature)


def _add_model_routes(app: FastAPI, variants: Variants) -> None:
    @app.get("/about")
    def about(variant: Name = None) -> schemas.About:
        """The model's scenarios, context keys and item columns."""
        served = variants.served(variant)
        return _about(served.recommender, variant=served.variant, variants=variants.names)

    @app.get("/console/version")
    def version(variant: Name = None) -> schemas.Answer:
        """The model's version, by which the console notices a swap."""
        model = variants.served(variant).recommender
        return schemas.Answer(model=model.version)

    @app.get("/console/status")
    def status(variant: Name = None) -> schemas.Status:
        """The model's age and the notes of its fit, and the server's traffic."""
        served = variants.served(variant)
        routes, events = traffic()
        outage = variants.events.reader.failure
        return schemas.Status(
            model=served.recommender.version,
            notes=[note.for_command_line() for note in served.recommender.notes],
            written=int(served.written * 1000),
            problem=variants.watchers[served.variant].problem or None,
            store_problem=None if outage is None else outage.note.for_command_line(),
            traffic=routes,
            events=events,
        )


def _about(recommender: Recommender, *, variant: str, variants: list[str]) -> schemas.About:
    fitted, overlay = recommender.fitted, recommender.overlay
    catalogue = overlay.catalogue()
    users = listed_users(fitted)
    sample = [fitted.users.ids[user] for user in users[:SAMPLE_USERS]]
    return schemas.About(
        model=recommender.version,
        description=str(fitted.model),
        variant=variant,
        variants=variants,
        scenarios=list(fitted.scenarios),
        users=[user for user in sample if not overlay.of_user(user).erased],
        context={key.name: key.values[:MAX_CONTEXT_VALUES] for key in fitted.context.keys},
        novelty=fitted.pipeline.novelty.known,
        columns=items.item_columns(catalogue),
        features=list(fitted.catalogue.labels_by_feature),
        default_rules=list(recommender.default_rules),
        rated=fitted.feedback.rated,
        counts={
            "users": len(users),
            "items": len(catalogue),
            "hidden": len(overlay.hidden()),
            "context_rules": len(fitted.rules),
            "basket_rules": len(recommender.bought_together),
        },
    )
