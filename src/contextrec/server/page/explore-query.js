// From the address of the Explore screen to the body of a request.
//
// A business rule is one parameter, named `ACTION.OPERATOR.COLUMN`: `where.lte.price=20`, `promote.is.brand=Acme`.
// A cap is `cap.brand=2`.

import { contextOf } from "./address.js";

export const PAGE = 10;
export const OPERATORS = { is: "is", not: "is not", lte: "≤", gte: "≥" };
export const FACTORS = { promote: 2, bury: 0.5 };
const RULE_NAME = /^(where|promote|bury)\.(is|not|lte|gte)\.(.+)$/s;

/** Return the business rules in the address. Each has its parameter's `name`, and its `place` among those of that name. */
export function rulesOf(parameters) {
  const rules = [];
  for (const name of new Set(parameters.keys())) {
    const [, action, operator, column] = name.match(RULE_NAME) ?? [];
    parameters.getAll(name).forEach((value, place) => {
      if (action) rules.push({ name, place, action, operator, column, value });
      else if (name.startsWith("cap."))
        rules.push({ name, place, action: "cap", column: name.slice("cap.".length), value });
    });
  }
  return rules;
}

export function ruleText({ action, operator, column, value }) {
  if (action === "cap") return `at most ${value} for each ${column}`;
  const condition = `${column} ${OPERATORS[operator]} ${value}`;
  return action === "where" ? condition : `${action}: ${condition}`;
}

/** Return the body of `POST /recommend` that the address stands for. */
export function requestOf(parameters, about) {
  const asked = parameters.get("scenario");
  const request = { scenario: about.scenarios.includes(asked) ? asked : about.scenarios[0] };
  if (parameters.get("user")?.trim()) request.user = parameters.get("user").trim();
  for (const name of ["history", "cart", "pin"]) {
    if (parameters.has(name)) request[name] = parameters.getAll(name);
  }
  if (!about.scenarios.includes("cart")) delete request.cart;
  const context = contextOf(parameters, about);
  if (Object.keys(context).length) request.context = context;
  if (parameters.has("novelty")) request.novelty = Number(parameters.get("novelty"));
  if (parameters.has("seen")) request.include_seen = true;
  if (parameters.has("no-default-rules")) request.default_rules = false;
  for (const rule of rulesOf(parameters)) addRule(request, rule, about);
  request.n = Number(parameters.get("n")) || PAGE;
  return request;
}

function addRule(request, rule, about) {
  const { action, column } = rule;
  if (action === "cap") {
    request.max_per = { ...request.max_per, [column]: Number(rule.value) };
  } else if (action === "where") {
    request.where = { ...request.where, [column]: condition(rule, about, request.where?.[column]) };
  } else {
    const promotion = { where: { [column]: condition(rule, about) }, factor: FACTORS[action] };
    request.promote = [...(request.promote ?? []), promotion];
  }
}

/** A column's condition, with this rule added to what it had. */
function condition({ operator, column, value: text }, about, earlier = {}) {
  const kind = about.columns.find(({ name }) => name === column)?.kind;
  let value = text;
  if (kind === "number" && Number.isFinite(Number(text))) value = Number(text);
  if (kind === "boolean") value = text === "true";
  if (operator === "lte" || operator === "gte") return { ...earlier, [operator]: value };
  const name = operator === "is" ? "in" : "not";
  return { ...earlier, [name]: [...(earlier[name] ?? []), value] };
}
