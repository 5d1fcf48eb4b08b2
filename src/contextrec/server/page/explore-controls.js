// The controls of the Explore screen. Each writes to the address, and each has a `show` that reads the state back.

import * as address from "./address.js";
import { nameOf, picker } from "./cards.js";
import { button, chip, element, field, fill, options } from "./dom.js";
import { FACTORS, OPERATORS, rulesOf, ruleText } from "./explore-query.js";

const OPERATORS_OF_KIND = {
  text: ["is", "not"],
  list: ["is", "not"],
  boolean: ["is"],
  number: ["lte", "gte"],
  date: ["gte", "lte"],
};
const ACTIONS = [
  ["where", "Keep only"],
  ["promote", `Promote ${FACTORS.promote}×`],
  ["bury", `Bury ${FACTORS.bury}×`],
  ["cap", "Cap"],
];

/**
 * Return the panel of controls. Its `show` takes `{ parameters, request, cards, answer }`, where `answer` is null until
 * the list has come.
 */
export function controls(about) {
  const parts = [
    Object.keys(about.context).length > 0 && contextControl(about),
    itemsControl("history", "Add to the history", { hidden: true }),
    about.scenarios.includes("cart") && itemsControl("cart", "Add to the cart", { hidden: false }),
    about.columns.length > 0 && ruleControl(about),
    itemsControl("pin", "Pin to the top", { hidden: false }),
    noveltyControl(),
    flagControl("seen", "Also list what the user has"),
    about.default_rules.length > 0 && flagControl("no-default-rules", "Ignore the model's own rules"),
  ].filter(Boolean);
  const summary = element("summary", {}, "Refine the request");
  const node = element(
    "details.card.controls",
    {},
    summary,
    parts.map((part) => part.node),
  );
  // On a phone the panel is folded, so that the list starts on the first screen.
  const wide = matchMedia("(min-width: 821px)");
  node.open = wide.matches;
  wide.onchange = () => (node.open = wide.matches);
  return { node, show: (state) => parts.forEach((part) => part.show(state)) };
}

function group(legend, ...children) {
  return element("fieldset", {}, element("legend", {}, legend), ...children);
}

function contextControl(about) {
  const selects = Object.entries(about.context).map(([key, values]) => {
    const onchange = ({ target }) => address.set({ [`context.${key}`]: target.value });
    return element("select", { name: key, ariaLabel: key, onchange }, options([["", "not given"], ...values]));
  });

  function show({ request, answer }) {
    const traits = new Map(Object.entries(answer?.profile?.traits ?? {}));
    for (const select of selects) {
      const value = new Map(Object.entries(request.context ?? {})).get(select.name) ?? "";
      if (![...select.options].some((option) => option.value === value)) select.append(...options([value]));
      select.value = value;
      select.options[0].text = traits.has(select.name) ? `${traits.get(select.name)} (stored)` : "not given";
    }
  }
  const fields = element(
    "div.pairs",
    {},
    selects.map((select) => field(select.name, select)),
  );
  return { node: group("Context", fields), show };
}

function itemsControl(name, label, { hidden }) {
  const chosen = element("ul.chips");
  const search = picker(label, { hidden, onpick: (card) => addItem(name, card.item) });

  function show({ parameters, cards }) {
    const names = parameters.getAll(name).map((id) => (cards.has(id) ? nameOf(cards.get(id)) : id));
    fill(
      chosen,
      names.map((text, place) => chip(text, () => address.remove(name, place))),
    );
  }
  return { node: group(label, search, chosen), show };
}

/** Add an item to the `history`, the `cart` or the `pin`s. Only a history may repeat one. */
export function addItem(name, id) {
  address.change((parameters) => {
    if (name === "history" || !parameters.has(name, id)) parameters.append(name, id);
  });
}

function ruleControl(about) {
  const action = element("select", { ariaLabel: "Kind of rule" }, options(ACTIONS));
  const column = element("select", { ariaLabel: "Column" }, options(about.columns.map(({ name }) => name)));
  const operator = element("select", { ariaLabel: "Comparison" });
  const valueSlot = element("div.value");
  const chosen = element("ul.chips");
  let value;

  function adapt() {
    const described = about.columns[column.selectedIndex];
    const isCap = action.value === "cap";
    const operators = OPERATORS_OF_KIND[described.kind].map((name) => [name, OPERATORS[name]]);
    fill(operator, options(isCap ? [["", "at most"]] : operators));
    value = isCap ? element("input", { type: "number", min: 1, value: 2 }) : valueInput(described);
    Object.assign(value, { required: true, ariaLabel: "Value" });
    fill(valueSlot, value, element("datalist", { id: "column-values" }, options(described.values)));
  }

  function add(event) {
    event.preventDefault();
    const name = action.value === "cap" ? `cap.${column.value}` : `${action.value}.${operator.value}.${column.value}`;
    const takesSeveral = ["is", "not"].includes(operator.value) && value.tagName === "INPUT";
    address.change((parameters) => {
      if (!takesSeveral) parameters.set(name, value.value);
      else if (!parameters.has(name, value.value)) parameters.append(name, value.value);
    });
    if (takesSeveral) value.value = "";
  }

  function show({ parameters }) {
    fill(
      chosen,
      rulesOf(parameters).map((rule) => chip(ruleText(rule), () => address.remove(rule.name, rule.place))),
    );
  }

  action.onchange = column.onchange = adapt;
  adapt();
  const submit = element("button", { ariaLabel: "Add the rule" }, "Add");
  const form = element("form.rule-form", { onsubmit: add }, action, column, operator, valueSlot, submit);
  return { node: group("Filters and business rules", form, chosen), show };
}

function valueInput({ kind }) {
  if (kind === "boolean") return element("select", {}, options(["true", "false"]));
  if (kind === "number") return element("input", { type: "number", step: "any", placeholder: "value" });
  if (kind === "date") return element("input", { type: "date" });
  return element("input", { list: "column-values", autocomplete: "off", placeholder: "value" });
}

function noveltyControl() {
  const amount = element("span.muted");
  const slider = element("input", { type: "range", min: 0, max: 1, step: 0.01, ariaLabel: "Novelty" });
  const reset = button(".link", { ariaLabel: "Reset novelty to the default" }, "Reset");
  slider.oninput = () => (amount.textContent = slider.value);
  slider.onchange = () => address.set({ novelty: slider.value });
  reset.onclick = () => {
    address.set({ novelty: null });
    slider.focus();
  };

  function show({ request, answer }) {
    const isDefault = request.novelty === undefined;
    reset.hidden = isDefault;
    // The default depends on the scenario and on whether there is a history, so it comes with the list.
    const value = request.novelty ?? answer?.default_novelty;
    if (value !== undefined) slider.value = value;
    amount.textContent = isDefault ? `${answer ? slider.value : ""} (default)` : slider.value;
    slider.ariaValueText = amount.textContent;
  }
  const ends = element(
    "div.spread.muted",
    { ariaHidden: "true" },
    element("span", {}, "Best sellers"),
    element("span", {}, "Long tail"),
  );
  return { node: group(["Novelty ", amount, reset], slider, ends), show };
}

function flagControl(name, label) {
  const box = element("input", { type: "checkbox", onchange: () => address.set({ [name]: box.checked ? "1" : null }) });
  const node = element("label.inline", {}, box, label);
  return { node, show: ({ parameters }) => (box.checked = parameters.has(name)) };
}
