// The Items screen: a search of the catalogue and, with `id` in the address, one item.

import * as address from "./address.js";
import { ask, call, loader } from "./api.js";
import { cardsOf, itemRow, monogram, nameOf, noMatch } from "./cards.js";
import { afterTyping, bar, button, card, element, empty, heading, table, toast } from "./dom.js";
import * as format from "./format.js";

const RESULTS = 20;

export function open(about) {
  const search = element("input", {
    type: "search",
    ariaLabel: "Search the items",
    placeholder: "Search by title or id",
    autocomplete: "off",
  });
  const content = element("div.stack");
  const load = loader(content);
  let shownId = null;
  search.oninput = afterTyping(() => address.set({ search: search.value, id: null }, { replace: shownId === null }));

  function show(parameters) {
    const id = parameters.get("id");
    const text = parameters.get("search") ?? "";
    const clear = id !== shownId;
    const refresh = () => search.isConnected && show(address.current().parameters);
    shownId = id;
    search.value = text;
    if (clear) scrollTo(0, 0);
    if (id === null) {
      const query = { search: text, n: RESULTS };
      const request = (signal) =>
        Promise.all([ask("console/search", { query, signal }), ask("console/hidden", { signal })]);
      load(request, ([found, hidden]) => catalogue(about, { text, found, hidden }, refresh), { clear });
    } else {
      load(
        (signal) => ask("console/item", { body: { item: id }, signal }),
        (answer) => details(about, answer, refresh),
        { clear },
      );
    }
  }

  const lead = `${format.counted(about.counts.items, "item")}. Open one for its neighbours and its audience.`;
  return {
    node: [element("div.spread.wraps", {}, heading("Items", lead), element("div.search", {}, search)), content],
    show,
  };
}

function catalogue(about, { text, found, hidden }, refresh) {
  const rows = (cards) =>
    element(
      "ul.rows",
      {},
      cards.map((item) => itemRow(item, about, { after: hideButton(item, refresh) })),
    );
  return element(
    "div.two-to-one",
    {},
    card(
      text.trim() ? "Matches" : "Most popular",
      "Hide keeps an item out of every list, for all users.",
      found.length ? rows(found) : element("p.empty", { role: "status" }, noMatch(text)),
    ),
    card("Hidden", "Show lets them be listed again.", hidden.length ? rows(hidden) : empty("No item is hidden.")),
  );
}

function hideButton(item, refresh) {
  const verb = item.hidden ? "Show" : "Hide";
  async function onclick() {
    try {
      await call(`hidden/${encodeURIComponent(item.item)}`, { method: item.hidden ? "DELETE" : "PUT" });
      toast(
        item.hidden
          ? `${nameOf(item)} can be listed again.`
          : `${nameOf(item)} is now hidden from every list, for all users.`,
      );
    } catch (error) {
      toast(`That did not work. ${error.message}`);
    }
    refresh();
  }
  const title = item.hidden ? "Let it be listed again, for all users" : "Keep it out of every list, for all users";
  return button("", { ariaLabel: `${verb} ${nameOf(item)}`, title, "data-key": `hide ${item.item}`, onclick }, verb);
}

function details(about, answer, refresh) {
  const cards = cardsOf(answer);
  return [
    overview(about, answer, cards.get(answer.item), refresh),
    element(
      "div.thirds",
      {},
      neighbours(about, answer.similar, cards),
      boughtWith(about, answer.bought_with, cards),
      audience(answer.item),
    ),
  ];
}

function overview(about, answer, item, refresh) {
  const kinds = new Map(about.columns.map(({ name, kind }) => [name, kind]));
  const cells = Object.entries(item.cells).map(([name, value]) => [name, format.cell(value, kinds.get(name))]);
  const popularity = answer.people
    ? `${format.counted(answer.people, "user")}, rank ${format.number(answer.popularity_rank)}`
    : "no users at the fit";
  const entries = [["id", item.item], ["popularity", popularity], ...cells];
  const state = item.hidden && element("span.badge.warn", {}, "Hidden from every list");
  const scenario = about.scenarios.includes("next") ? "next" : about.scenarios[0];
  const tryIt = element(
    "a.button",
    { href: address.link("explore", { scenario, history: item.item }) },
    "Explore from here",
  );
  const name = element("div.text", {}, element("h2", {}, nameOf(item)), state);
  return element(
    "section.card.overview",
    { ariaLabel: "The item" },
    element(
      "div.identity",
      {},
      monogram(item, about),
      name,
      element("div.actions", {}, tryIt, hideButton(item, refresh)),
    ),
    answer.description && element("p.description", { tabIndex: 0 }, answer.description),
    element(
      "dl.cells",
      {},
      entries.map(([label, text]) => element("div", {}, element("dt", {}, label), element("dd", {}, text))),
    ),
  );
}

/** A card with the rows, or else with the reason why there are none. */
function related(title, lead, { rows, notes }, draw) {
  return card(title, lead, rows.length ? draw(rows) : none(notes));
}

function none(notes) {
  return empty(notes.join(" ") || "There are none.");
}

function figure(text, share) {
  return element("span.figure", {}, text, bar(share));
}

function neighbours(about, similar, cards) {
  return related("Neighbours", "The items that are most like it.", similar, (rows) => {
    const after = (row) => figure(format.score(row.score), row.score / rows[0].score);
    return element(
      "ol.rows",
      {},
      rows.map((row) => itemRow(cards.get(row.similar), about, { after: after(row) })),
    );
  });
}

function boughtWith(about, rules, cards) {
  return related("Bought with", "The share of its orders that have the other item.", rules, (rows) => {
    const parts = (row) => ({
      below: element("span.reason", {}, `${format.counted(row.count, "order")}, lift ${format.lift(row.lift)}`),
      after: figure(format.percent(row.confidence), row.confidence),
    });
    return element(
      "ol.rows",
      {},
      rows.map((row) => itemRow(cards.get(row.other), about, parts(row))),
    );
  });
}

function audience(item) {
  function draw({ rows, notes }) {
    if (!rows.length) return none(notes);
    const columns = [
      { title: "User", cell: ({ user }) => element("a", { href: address.link("explore", { user }) }, `User ${user}`) },
      { title: "Score", numeric: true, cell: ({ score }) => figure(format.score(score), score / rows[0].score) },
    ];
    return table("Users", columns, rows);
  }
  const users = element("div");
  const load = loader(users);
  load((signal) => ask("console/audience", { body: { item }, signal }), draw, { clear: true });
  return card("Audience", "The users who would like it most.", users);
}
