// The Explore screen: one list, with all that goes into it and the rules behind it.

import * as address from "./address.js";
import { ask, call, loader } from "./api.js";
import { cardsOf, itemRow, nameLine, nameOf } from "./cards.js";
import {
  afterTyping,
  button,
  card,
  element,
  empty,
  field,
  fill,
  heading,
  icon,
  notes,
  options,
  segments,
  table,
  toast,
} from "./dom.js";
import { addItem, controls } from "./explore-controls.js";
import { PAGE, requestOf, rulesOf, ruleText } from "./explore-query.js";
import * as format from "./format.js";
import { conditions } from "./rules.js";

const SCENARIOS = {
  home: { label: "Home", title: "Recommended" },
  next: { label: "Next", title: "Up next" },
  cart: { label: "Cart", title: "Completes the cart" },
  again: { label: "Again", title: "To order again" },
  trending: { label: "Trending", title: "Trending" },
};
const LONGEST_LIST = 100;
const LEFT_NAMED = 4;

export function open(about) {
  const user = element("input", { list: "users", placeholder: "A new visitor", autocomplete: "off" });
  const choices = about.scenarios.map((name) => [name, SCENARIOS[name].label]);
  const scenario = segments("Scenario", choices, (name) => address.set({ scenario: name }));
  const panel = controls(about);
  const results = element("div.results");
  const load = loader(results);
  const cards = new Map(); // of all items seen so far, so that the chips keep their titles while a list loads
  let previous = null; // the last list that was drawn

  // The old user's list goes at the first key, and not only when the typing pauses.
  const setUser = afterTyping(() => {
    address.set({ user: user.value });
    results.classList.remove("outdated");
  });
  user.oninput = (event) => {
    results.classList.add("outdated");
    setUser(event);
  };

  function show(parameters) {
    const request = requestOf(parameters, about);
    const sameUser = previous !== null && previous.request.user === request.user;
    const isTyping = results.classList.contains("outdated");
    if (!isTyping) user.value = parameters.get("user") ?? "";
    scenario.select(request.scenario);
    panel.show({ parameters, request, cards, answer: sameUser ? previous.answer : null });
    if (!sameUser) previous = null;

    function draw(answer) {
      cardsOf(answer).forEach((itemCard, id) => cards.set(id, itemCard));
      panel.show({ parameters, request, cards, answer });
      const isLonger = previous !== null && previous.request.n !== request.n;
      const view = { about, parameters, request, answer, cards, before: isLonger ? null : previous?.answer.items };
      previous = { request, answer };
      const refresh = () => user.isConnected && show(address.current().parameters);
      return [
        element("div.stack", {}, listCard(view, refresh), citedRules(view), requestCard(request)),
        historyCard(view),
      ];
    }
    load((signal) => ask("console/recommend", { body: request, signal }), draw, { clear: !sameUser });
  }

  const users = element("datalist", { id: "users" }, options(about.users));
  const toolbar = element("div.toolbar", {}, field("User", user), users, choices.length > 1 && scenario);
  const top = element(
    "div.explore-top",
    {},
    heading("Explore", "Change who is asking, and see the list follow."),
    toolbar,
  );
  return { node: [top, element("div.explore", {}, panel.node, results)], show };
}

function listCard(view, refresh) {
  const { request, answer } = view;
  const rows = answer.items.map((row) => listRow(row, view, refresh));
  const mayHaveMore = rows.length === request.n && request.n < LONGEST_LIST;
  const showMore = () => address.set({ n: request.n + PAGE }, { replace: true });
  return card(
    SCENARIOS[request.scenario].title,
    question(view),
    rows.length > 0 && element("p.feedback-notice", { id: "feedback-notice" }, feedbackNotice(request.user)),
    notes(answer.notes),
    element("p.moves", { role: "status" }, view.before && moves(view)),
    rows.length ? element("ol.rows", { id: "list" }, rows) : empty("No item fits this request."),
    mayHaveMore && button(".more", { "data-key": "more", onclick: showMore }, "Show more"),
  );
}

/** The request in a line. It is all that tells of the controls in print, and while they are folded. */
function question({ about, parameters, request, cards }) {
  const parts = [request.user ? `For user ${request.user}` : "For a new visitor"];
  for (const [key, value] of Object.entries(request.context ?? {})) parts.push(`${key} ${value}`);
  for (const name of ["history", "cart"]) {
    const names = request[name]?.map((id) => (cards.has(id) ? nameOf(cards.get(id)) : id));
    if (names) parts.push(`${name}: ${names.join(", ")}`);
  }
  parts.push(...rulesOf(parameters).map(ruleText));
  if (request.novelty !== undefined) parts.push(`novelty ${request.novelty}`);
  if (request.include_seen) parts.push("with what they have");
  if (about.default_rules.length && request.default_rules !== false) {
    parts.push(`the model's own rules (${about.default_rules.join(", ")})`);
  }
  return parts.join(" · ");
}

function listRow(row, view, refresh) {
  const { about, parameters, request, cards, before } = view;
  const itemCard = cards.get(row.item);
  const name = nameOf(itemCard);

  function action(kind, label, title, onclick) {
    return button(".icon-button", { ariaLabel: label, title, "data-key": `${kind} ${row.item}`, onclick }, icon(kind));
  }
  function feedback(event, label) {
    const title = `${label}: stores a real event for user ${request.user}`;
    const node = action(event, `${label} ${name}`, title, async (click) => {
      // By the second click of a double click, another item may have moved under the pointer.
      if (node.ariaDisabled || click.detail > 1) return;
      node.ariaDisabled = "true";
      await sendFeedback(event, itemCard, request);
      refresh();
    });
    node.setAttribute("aria-describedby", "feedback-notice");
    return node;
  }
  const actions = [
    about.scenarios.includes("cart") &&
      action("cart", `Put ${name} in the cart`, "Put it in this request's cart. Nothing is stored", () =>
        addItem("cart", row.item),
      ),
    request.user !== undefined && [feedback("like", "Like"), feedback("dislike", "Dislike")],
  ];
  return itemRow(itemCard, about, {
    before: element(
      "span.rank",
      {},
      element("span", { title: `Score ${format.score(row.score)}` }, String(row.rank)),
      before && move(row, before),
    ),
    below: element("span.reason", {}, row.reason),
    after: element("span.actions", {}, actions),
    also: rulesOf(parameters).map((rule) => rule.column),
  });
}

function feedbackNotice(user) {
  if (user === undefined) return "Enter a user to send feedback on this list.";
  return [
    element("b", {}, "Like and Dislike store real events"),
    ` for user ${user}. They change this user's lists, and enter the next fit.`,
  ];
}

async function sendFeedback(event, itemCard, { user, context }) {
  try {
    await call("events", { body: [{ user, item: itemCard.item, event, context }] });
    toast(`Stored an event: user ${user} ${event}s ${nameOf(itemCard)}.`);
  } catch (error) {
    toast(`The event may not have been stored. ${error.message}`);
  }
}

/** How far an item rose since the list before, or null if it is new. */
function rise(row, before) {
  const earlier = before.find(({ item }) => item === row.item);
  return earlier ? earlier.rank - row.rank : null;
}

function move(row, before) {
  const places = rise(row, before);
  if (places === null) return element("span.move.new", {}, "new");
  if (places === 0) return null;
  const [direction, arrow] = places > 0 ? ["up", "↑"] : ["down", "↓"];
  return element(
    `span.move.${direction}`,
    { role: "img", ariaLabel: `${direction} ${Math.abs(places)}` },
    arrow + Math.abs(places),
  );
}

function moves({ answer, before, cards }) {
  const rises = answer.items.map((row) => rise(row, before));
  const entered = rises.filter((places) => places === null).length;
  const moved = rises.filter(Boolean).length;
  const left = before.filter((row) => rise(row, answer.items) === null).map((row) => nameOf(cards.get(row.item)));
  if (!entered && !moved && !left.length) return "The last change moved nothing.";
  const summary = `After the last change: ${entered} new, ${moved} moved.`;
  if (!left.length) return summary;
  const others = left.length > LEFT_NAMED ? ` and ${left.length - LEFT_NAMED} more` : "";
  return `${summary} Gone: ${left.slice(0, LEFT_NAMED).join("; ")}${others}.`;
}

/** The rules come from the rows' own evidence, so the table has every one that a reason cites. */
function citedRules({ about, request, answer, cards }) {
  const cited = new Map();
  for (const row of answer.items) {
    for (const rule of rulesIn(row, cards)) {
      const identity = JSON.stringify([rule.when, rule.then, rule.lift]);
      if (!cited.has(identity)) cited.set(identity, { ...rule, ranks: [] });
      cited.get(identity).ranks.push(row.rank);
    }
  }
  const context = { ...answer.profile?.traits, ...request.context };
  const hasOtherRules = about.counts.context_rules > 0 && Object.keys(context).length > 0;
  if (!cited.size && !hasOtherRules) return null;
  const columns = [
    { title: "When", cell: (rule) => conditions(rule.when) },
    { title: "Then", cell: (rule) => rule.then },
    { title: "Lift", numeric: true, cell: (rule) => format.lift(rule.lift) },
    { title: "Rows", numeric: true, cell: (rule) => rule.ranks.join(", ") },
  ];
  const href = address.link("rules", address.contextParameters(context));
  return card(
    "Rules behind this list",
    "Lift is how many times as often as usual something is chosen.",
    cited.size ? table("Cited rules", columns, [...cited.values()]) : empty("No reason in this list cites a rule."),
    hasOtherRules && element("a.more", { href }, "All rules that hold in this context"),
  );
}

function rulesIn({ item, evidence }, cards) {
  const rules = [];
  const name = nameOf(cards.get(item));
  if (evidence.kind === "bought_together") {
    rules.push({ when: { "order has": nameOf(cards.get(evidence.items[0])) }, then: name, lift: evidence.lift });
  }
  if (evidence.context_kind) {
    const when = Object.fromEntries(evidence.context.map(({ key, value }) => [key, value]));
    const then = {
      rule: `${evidence.context_feature} ${evidence.context_value}`,
      item: name,
      habit: `${name}, for this user`,
    }[evidence.context_kind];
    rules.push({ when, then, lift: evidence.context_lift });
  }
  return rules;
}

function requestCard(request) {
  const text = element("pre", {}, `POST /recommend\n${JSON.stringify(request, null, 2)}`);
  return element("details.card.request", {}, element("summary", {}, "This request, for your application"), text);
}

function historyCard({ about, request, answer: { profile }, cards }) {
  if (!profile) {
    const addressOf = (user) => address.link("explore", [...address.current().parameters, ["user", user]]);
    const links = about.users.map((user) => element("li", {}, element("a.pill", { href: addressOf(user) }, user)));
    const node = card(
      "History",
      "A new visitor has none. Try one of these users:",
      element("ul.chips.padded", {}, links),
    );
    node.classList.add("screen-only");
    return node;
  }
  const { events, traits } = profile;
  const rows = events.map((event) => element("li", {}, nameLine(cards.get(event.item)), eventLine(event, about)));
  return card(
    "History",
    `${extent(profile)} of user ${request.user}`,
    Object.keys(traits).length > 0 && element("div.padded", {}, conditions(traits)),
    rows.length
      ? element("ol.history", { tabIndex: 0, ariaLabel: "Events" }, rows)
      : empty(profile.erased ? "This user was erased." : "Nothing is known of this user."),
  );
}

function extent({ events, event_count: count, ordered }) {
  const all = format.counted(count, ordered ? "event" : "item");
  return count > events.length ? `The ${ordered ? "latest" : "top"} ${events.length} of ${all}` : all;
}

function eventLine({ event, value, time, live }, about) {
  const parts = [];
  if (event) parts.push(event);
  if (value !== null && about.rated) parts.push(`rated ${format.number(value)}`);
  else if (value !== null && value !== 1) parts.push(`amount ${format.number(value)}`);
  if (time !== null) parts.push(format.date(time));
  return element(
    "span.muted",
    {},
    parts.join(" · "),
    live && element("span.badge.good", { title: "It came after the fit" }, "live"),
  );
}
