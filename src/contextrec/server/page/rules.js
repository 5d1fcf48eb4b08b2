// The Rules screen: a searchable table of a model's rules, and a map of their lifts.

import * as address from "./address.js";
import { ask, loader } from "./api.js";
import { cardsOf, nameLine } from "./cards.js";
import {
  afterTyping,
  button,
  card,
  chip,
  element,
  empty,
  field,
  fill,
  heading,
  options,
  scroller,
  segments,
  table,
} from "./dom.js";
import * as format from "./format.js";

const PAGE = 15;
const DARKEST_AT_LEAST = 1.5; // so that a map of slight lifts stays pale
const LEVEL_HEADERS = 7; // with more columns, the map's headers are turned upright
const KINDS = {
  context: {
    path: "console/context-rules",
    title: "Context rules",
    lead: "In this context, people choose items with this feature more often than usual.",
    placeholder: "Search conditions and features",
    counted: "Events",
    terms:
      "Lift: how many times as often as usual. Confidence: the share of the context's events that have the feature.",
  },
  basket: {
    path: "console/basket-rules",
    title: "Bought together",
    lead: "An order with one item tends to have the other.",
    placeholder: "Search by title or id",
    counted: "Orders",
    terms:
      "Lift: how many times as often as usual. Confidence: the share of the first item's orders that have the other.",
  },
};

/** The left side of a rule. */
export function conditions(context) {
  const tags = Object.entries(context).map(([key, value]) =>
    element("span.tag", {}, `${key} `, element("b", {}, value)),
  );
  return element("span.facts", {}, tags);
}

export function open(about) {
  const defaultKind = about.counts.basket_rules && !about.counts.context_rules ? "basket" : "context";
  const choices = Object.entries(KINDS).map(([name, { title }]) => [name, title]);
  const kinds = segments("Kind of rule", choices, (kind) =>
    address.set({ kind, search: null, sort: null, offset: null }),
  );
  const search = element("input", { type: "search", ariaLabel: "Search the rules", autocomplete: "off" });
  const [title, lead, filters, rows] = [element("h2"), element("p.muted"), element("ul.chips"), element("div")];
  const load = loader(rows);
  const map = liftMap(about);
  let shownKind = null;
  search.oninput = afterTyping(() => address.set({ search: search.value, offset: null }, { replace: true }));

  function show(parameters) {
    const name = Object.hasOwn(KINDS, parameters.get("kind")) ? parameters.get("kind") : defaultKind;
    const kind = KINDS[name];
    const body = {
      search: parameters.get("search") ?? "",
      sort: parameters.get("sort") ?? "evidence",
      offset: Number(parameters.get("offset")),
      n: PAGE,
    };
    if (name === "context") {
      Object.assign(body, {
        context: address.contextOf(parameters, about),
        feature: parameters.get("feature"),
        value: parameters.get("value"),
      });
    }
    kinds.select(name);
    title.textContent = kind.title;
    lead.textContent = kind.lead;
    Object.assign(search, { value: body.search, placeholder: kind.placeholder });
    fill(filters, filterChips(body));
    map.node.hidden = name !== "context" || !about.counts.context_rules;
    if (!map.node.hidden) map.show(parameters);
    load(
      (signal) => ask(kind.path, { body, signal }),
      (answer) => ruleTable(about, name, body, answer),
      { clear: name !== shownKind },
    );
    shownKind = name;
  }

  const tools = element("div.padded.stack.tight", {}, search, filters);
  const tableCard = element(
    "section.card",
    { ariaLabel: "Table of rules" },
    element("header", {}, title, lead),
    tools,
    rows,
  );
  const top = element(
    "div.spread.wraps",
    {},
    heading("Rules", "What the data shows, as rules that you can recount."),
    kinds,
  );
  return { node: [top, element("div.rules", {}, tableCard, map.node)], show };
}

function filterChips({ context = {}, feature, value }) {
  const chips = Object.entries(context).map(([key, given]) => {
    return chip(`${key} ${given}`, () => address.set({ [`context.${key}`]: null, offset: null }));
  });
  if (value) chips.push(chip(`${feature} ${value}`, () => address.set({ value: null, offset: null })));
  return chips;
}

function ruleTable(about, name, query, answer) {
  if (!answer.total) return element("p.empty", { role: "status" }, answer.notes.join(" ") || "No rule matches.");
  if (!answer.items.length) address.set({ offset: null }, { replace: true }); // a new model may have fewer rules
  const cards = cardsOf(answer);
  const sides = {
    context: [
      { title: "When", cell: (rule) => conditions(rule.context) },
      {
        title: "People choose",
        cell: (rule) => [
          about.features.length > 1 && element("span.muted", {}, `${rule.feature} `),
          element("b", {}, rule.value),
        ],
      },
    ],
    basket: [
      { title: "An order with", cell: (rule) => nameLine(cards.get(rule.item)) },
      { title: "Also has", cell: (rule) => nameLine(cards.get(rule.other)) },
    ],
  };

  // A second click returns to the first order, which has the best-supported rules on top.
  function sortable(sort, title, cell) {
    const isSorted = query.sort === sort;
    const onclick = () => address.set({ sort: isSorted ? null : sort, offset: null });
    const header = button(".sort", { "data-key": sort, onclick }, title);
    return { header, cell, numeric: true, ariaSort: isSorted ? "descending" : null };
  }
  const columns = [
    ...sides[name],
    sortable("lift", "Lift", (rule) => element("b", {}, format.lift(rule.lift))),
    sortable("confidence", "Confidence", (rule) => format.percent(rule.confidence)),
    sortable("count", KINDS[name].counted, (rule) => format.number(rule.count)),
  ];
  return [
    table(KINDS[name].title, columns, answer.items),
    pager(query.offset, answer.total),
    element("p.footnote", {}, KINDS[name].terms),
  ];
}

function pager(offset, total) {
  const end = Math.min(offset + PAGE, total);
  const step = (label, to, disabled) =>
    button("", { disabled, "data-key": label, onclick: () => address.set({ offset: to || null }) }, label);
  const place = element(
    "span.muted",
    { role: "status" },
    `${format.number(offset + 1)} to ${format.number(end)} of ${format.counted(total, "rule")}`,
  );
  const steps = element(
    "span.actions",
    {},
    step("Previous", Math.max(0, offset - PAGE), offset === 0),
    step("Next", end, end === total),
  );
  return element("div.pager.spread", {}, place, total > PAGE && steps);
}

function liftMap(about) {
  const key = element(
    "select",
    { ariaLabel: "Context key", onchange: () => address.set({ key: key.value }) },
    options(Object.keys(about.context)),
  );
  const feature = element(
    "select",
    { ariaLabel: "Feature", onchange: () => address.set({ feature: feature.value, value: null }) },
    options(about.features),
  );
  const grid = element("div");
  const load = loader(grid);
  let shownQuery = null;

  function draw(map) {
    if (!map.key) return empty("No rule has a single condition.");
    key.value = map.key;
    feature.value = map.feature;
    return map.rows.length ? mapTable(map) : empty(`No rule leads from ${map.key} alone to ${map.feature}.`);
  }

  function show(parameters) {
    const known = (name, names) => (names.includes(parameters.get(name)) ? parameters.get(name) : null);
    const query = { key: known("key", Object.keys(about.context)), feature: known("feature", about.features) };
    if (JSON.stringify(query) === shownQuery) return;
    shownQuery = JSON.stringify(query);
    load((signal) => ask("console/lift-map", { query, signal }), draw);
  }
  const choices = element("div.padded.pairs.screen-only", {}, field("Context key", key), field("Feature", feature));
  return { node: card("Lift map", "Choose a cell to see its rule in the table.", choices, grid), show };
}

function mapTable(map) {
  const darkest = Math.max(DARKEST_AT_LEAST, ...map.lifts.flat());

  function cell(row, column) {
    const lift = map.lifts[row][column];
    if (lift === null) return element("td");
    const [given, value] = [map.columns[column], map.rows[row]];
    const figure = lift.toFixed(lift < 10 ? 1 : 0);
    const text = `${map.key} ${given}, ${value}: lift ${figure}, ${format.counted(map.counts[row][column], "event")}`;
    const onclick = () => {
      location.hash = address.link("rules", {
        key: map.key,
        feature: map.feature,
        value,
        [`context.${map.key}`]: given,
      });
      document.querySelector(".rules header").scrollIntoView({ block: "nearest" });
    };
    const strength = Math.max(0, Math.log(lift) / Math.log(darkest));
    return element("td", {}, button("", { "--strength": strength, ariaLabel: text, title: text, onclick }, figure));
  }
  const corner = element("th", { scope: "col" }, map.feature);
  const head = element(
    "tr",
    {},
    corner,
    map.columns.map((text) => element("th", { scope: "col" }, element("span", {}, text))),
  );
  const rows = map.rows.map((text, row) =>
    element(
      "tr",
      {},
      element("th", { scope: "row" }, text),
      map.columns.map((_, column) => cell(row, column)),
    ),
  );
  const grid = element(
    map.columns.length > LEVEL_HEADERS ? "table.lift-map.crowded" : "table.lift-map",
    { "--columns": map.columns.length },
    element("thead", {}, head),
    element("tbody", {}, rows),
  );
  const legend = element(
    "p.footnote",
    {},
    `The lift of each ${map.feature} by ${map.key}, for the commonest values. An empty cell has no rule.`,
  );
  return [scroller("Lifts", grid), legend];
}
