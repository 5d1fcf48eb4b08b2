// Showing an item: its title with its id and features, and a search box that picks one.

import { link } from "./address.js";
import { ask } from "./api.js";
import { element, fill } from "./dom.js";
import * as format from "./format.js";

const VALUES_SHOWN = 3; // of one column, beside a title
const UNKNOWN = "unknown"; // some exports fill every cell of an item with it
const SUGGESTIONS = 8;
let pickers = 0;

/** Return the cards of an answer, by id. */
export function cardsOf(answer) {
  return new Map(answer.cards.map((card) => [card.item, card]));
}

export function hasTitle(card) {
  return card.title !== card.item;
}

export function nameOf(card) {
  return hasTitle(card) ? card.title : `Item ${card.item}`;
}

export function itemLink(card) {
  if (!card.known) return element("span.title", {}, nameOf(card));
  return element("a.title", { href: link("item", { id: card.item }) }, nameOf(card));
}

/** The title with the id, and a mark if the item is hidden. */
export function nameLine(card, title = itemLink(card)) {
  const id = hasTitle(card) && element("code.id", {}, card.item);
  return element("span.name", {}, title, id, card.hidden && element("span.badge.warn", {}, "hidden"));
}

/** The item's values in the columns that sum it up, and in the columns named in `also`. */
export function facts(card, about, also = []) {
  const columns = about.columns.filter((column) => column.summary || also.includes(column.name));
  const filled = columns.filter((column) => Object.hasOwn(card.cells, column.name));
  const isFeature = ({ name, kind }) => kind === "list" || about.features.includes(name);
  const parts = filled.map((column) => (isFeature(column) ? tags : fact)(column, card.cells[column.name]));
  return element("span.facts", {}, parts);
}

function tags({ name }, value) {
  const values = [value].flat().filter((text) => text !== UNKNOWN);
  return values.slice(0, VALUES_SHOWN).map((text) => element("span.tag", { title: name }, text));
}

function fact({ name, kind }, value) {
  if (value === UNKNOWN) return null;
  return element("span.fact", {}, `${name.replaceAll("_", " ")} `, element("b", {}, format.cell(value, kind)));
}

/** A square with the item's initial. Items with the same first feature value have the same colour. */
export function monogram(card, about) {
  const [group] = [card.cells[about.columns[0]?.name] ?? card.item].flat();
  let hue = 0;
  for (const character of String(group)) hue = (hue * 31 + character.codePointAt(0) * 47) % 360;
  const initial = hasTitle(card) ? card.title.match(/[\p{L}\p{N}]/u)?.[0] : null;
  return element("span.monogram", { "--hue": hue, ariaHidden: "true" }, initial?.toUpperCase() ?? "#");
}

/** One item of a list, with what comes before it, below its name, and after it. */
export function itemRow(card, about, { before, below, after, also } = {}) {
  const text = element("div.text", {}, nameLine(card), below, facts(card, about, also));
  return element("li.row", {}, before, monogram(card, about), text, after);
}

export function noMatch(text) {
  return `No item matches “${text}”.`;
}

/** A search box with suggestions, which the arrow keys and Enter also work. `hidden` says whether to offer hidden items. */
export function picker(label, { hidden, onpick }) {
  const id = `picker-${++pickers}`;
  const list = element("ul", { id, role: "listbox", ariaLabel: `${label}: matches`, hidden: true, tabIndex: -1 });
  const message = element("p.muted", { role: "status" });
  const input = element("input", {
    type: "text",
    role: "combobox",
    placeholder: "Search by title or id",
    autocomplete: "off",
    ariaLabel: label,
    ariaExpanded: "false",
    ariaAutoComplete: "list",
    "aria-controls": id,
  });
  let matches = [];
  let active = 0;
  let controller;
  let searching;

  function suggest(cards, text = "") {
    matches = cards;
    message.textContent = text;
    list.hidden = !cards.length;
    input.ariaExpanded = String(!list.hidden);
    fill(list, cards.map(suggestion));
    activate(0);
  }

  function suggestion(card, place) {
    const name = nameLine(card, element("span", {}, nameOf(card)));
    return element("li", { id: `${id}-${place}`, role: "option", onclick: () => pick(card) }, name);
  }

  function activate(place) {
    active = place;
    [...list.children].forEach((option, other) => (option.ariaSelected = String(other === place)));
    input.setAttribute("aria-activedescendant", list.children[place]?.id ?? "");
    list.children[place]?.scrollIntoView({ block: "nearest" });
  }

  async function search() {
    controller?.abort();
    controller = new AbortController();
    const { signal } = controller;
    const text = input.value.trim();
    try {
      const cards = await ask("console/search", { query: { search: text, n: SUGGESTIONS, hidden }, signal });
      if (!signal.aborted) suggest(cards, cards.length ? "" : noMatch(text));
    } catch (error) {
      if (!signal.aborted) suggest([], error.message);
    }
  }

  function close() {
    controller?.abort();
    suggest([]);
  }

  function pick(card) {
    input.value = "";
    close();
    onpick(card);
  }

  input.oninput = input.onclick = () => (searching = search());
  input.onblur = close;
  list.onmousedown = (event) => event.preventDefault(); // or the box would lose the focus, and close, before the click
  input.onkeydown = async (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      if (matches.length) activate((active + step + matches.length) % matches.length);
      else searching = search();
    } else if (event.key === "Escape") {
      close();
    } else if (event.key === "Enter") {
      await searching; // so that a quick typist gets the match for the whole text
      if (matches.length) pick(matches[active]);
    }
  };
  return element("div.picker", {}, input, list, message);
}
