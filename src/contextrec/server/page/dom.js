// Building blocks for the page. Whatever comes from the data reaches it as a text node, never as markup.

const ICONS = {
  explore: "M4 6h16M4 12h11M4 18h6",
  item: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  rules: "M4 4h16v16H4zM4 12h16M12 4v16",
  health: "M3 12h4l3-7 4 14 3-7h4",
  like: "M7 11v9H4v-9zM7 11l4-7c1.5 0 2.5 1 2.5 2.5L13 10h5.5c1.2 0 2 1 1.8 2.2l-1.2 6.2c-.2 1-1 1.6-2 1.6H7",
  dislike: "M7 13V4H4v9zM7 13l4 7c1.5 0 2.5-1 2.5-2.5L13 14h5.5c1.2 0 2-1 1.8-2.2l-1.2-6.2c-.2-1-1-1.6-2-1.6H7",
  cart: "M3 4h3l2.5 11h9.5l2-8H7M9.5 19.5h.1M17 19.5h.1",
  remove: "M7 7l10 10M17 7L7 17",
};

export const byId = (id) => document.getElementById(id);

/** Make an element, as in `element("a.button.small", { href }, "Open")`. A child that is null or false is left out. */
export function element(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("--")) node.style.setProperty(name, value);
    else if (name.includes("-") || name === "list") node.setAttribute(name, value);
    else node[name] = value;
  }
  node.append(...present(children));
  return node;
}

/** Make an element of a drawing. */
export function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...present(children));
  return node;
}

function present(children) {
  return children.flat(Infinity).filter((child) => child !== null && child !== undefined && child !== false);
}

const focusKeys = new WeakMap(); // by node, so that the focus finds its way back after a wait

/**
 * Replace a node's children. If one had the keyboard's focus, that passes to the new element with the same `data-key`,
 * or else to the node itself.
 */
export function fill(node, ...children) {
  const focused = document.activeElement;
  const hadFocus = node.contains(focused);
  if (hadFocus && focused !== node) focusKeys.set(node, focused.dataset.key);
  node.replaceChildren(...present(children));
  if (!hadFocus) return;
  const candidates = [...node.querySelectorAll("[data-key]:not(:disabled)")];
  const successor = candidates.find((other) => other.dataset.key === focusKeys.get(node));
  if (!successor && node.tabIndex < 0) node.tabIndex = -1;
  (successor ?? node).focus({ preventScroll: true });
}

export function icon(name) {
  return shape(
    "svg",
    { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" },
    shape("path", { d: ICONS[name] }),
  );
}

export function button(selector, properties, ...children) {
  return element(`button${selector}`, { type: "button", ...properties }, ...children);
}

export function heading(title, lead) {
  return element("div.heading", {}, element("h1", {}, title), element("p.muted", {}, lead));
}

/** A box with a title, and perhaps a line that explains it. */
export function card(title, lead, ...children) {
  const header = element("header", {}, element("h2", {}, title), lead && element("p.muted", {}, lead));
  return element("section.card", { ariaLabel: title }, header, ...children);
}

export function field(label, control) {
  return element("label", {}, element("span", {}, label), control);
}

/** The options of a select, from texts or from pairs of a value and a text. */
export function options(choices) {
  return choices.map((choice) => {
    const [value, text] = Array.isArray(choice) ? choice : [choice, choice];
    return element("option", { value }, text);
  });
}

/** A row of radio buttons that looks like tabs. Call `select` on it to check one. */
export function segments(name, choices, onchange) {
  const radios = choices.map(([value]) =>
    element("input", { type: "radio", name, value, onchange: () => onchange(value) }),
  );
  const labels = choices.map(([, text], place) => element("label", {}, radios[place], element("span", {}, text)));
  const group = element("div.segments", { role: "radiogroup", ariaLabel: name }, labels);
  group.select = (value) => radios.forEach((radio) => (radio.checked = radio.value === value));
  return group;
}

export function chip(text, onclick) {
  const remove = button("", { ariaLabel: `Remove ${text}`, "data-key": text, onclick }, icon("remove"));
  return element("li.chip", {}, element("span", {}, text), remove);
}

export function empty(...children) {
  return element("p.empty", {}, ...children);
}

/** The server's notes. They put the names of options between backticks. */
export function notes(texts) {
  const parts = (text) => text.split("`").map((part, place) => (place % 2 ? element("code", {}, part) : part));
  return texts.map((text) => element("p.note", {}, parts(text)));
}

/** A table. A column is `{ title, cell(row), numeric }`, and may have a `header` node and an `ariaSort`. */
export function table(label, columns, rows) {
  const classOf = (column) => (column.numeric ? ".numeric" : "");
  const headers = columns.map((column) =>
    element(`th${classOf(column)}`, { scope: "col", ariaSort: column.ariaSort ?? null }, column.header ?? column.title),
  );
  const cellsOf = (row) => columns.map((column) => element(`td${classOf(column)}`, {}, column.cell(row)));
  const head = element("thead", {}, element("tr", {}, headers));
  const body = element(
    "tbody",
    {},
    rows.map((row) => element("tr", {}, cellsOf(row))),
  );
  return scroller(label, element("table", {}, head, body));
}

/** Lets what is too wide for a phone scroll sideways, also by keyboard. */
export function scroller(label, child) {
  return element("div.scroller", { role: "group", ariaLabel: label, tabIndex: 0, "data-key": label }, child);
}

/** A figure with a label above it and a remark below. */
export function tile(label, figure, remark) {
  return element("div.tile", {}, element("dt", {}, label), element("dd", {}, figure), element("dd.muted", {}, remark));
}

/** A bar that is filled to a share from 0 to 1. */
export function bar(share) {
  return element("span.bar", { "--share": Math.max(0, Math.min(1, share)), ariaHidden: "true" });
}

let toastTimer;
const TOAST_MILLISECONDS = 6000;

/** Say something briefly, to screen readers too. */
export function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), TOAST_MILLISECONDS);
}

const TYPING_MILLISECONDS = 200;

/** Return a handler that acts once the typing pauses. */
export function afterTyping(action) {
  let timer;
  return (event) => {
    clearTimeout(timer);
    timer = setTimeout(() => event.target.isConnected && action(), TYPING_MILLISECONDS);
  };
}
