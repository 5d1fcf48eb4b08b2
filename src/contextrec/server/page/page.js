"use strict";
// Whatever comes from the data reaches the page as a text node, never as markup.

const $ = (id) => document.getElementById(id);
const liked = new Map();
const pending = new Map();
let novelty = null;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// A newer call to a path cancels the older one, so that a slow answer never overwrites a fresh one.
async function call(path, body) {
  const route = path.split("?")[0];
  pending.get(route)?.abort();
  pending.set(route, new AbortController());
  const headers = { "Content-Type": "application/json" };
  if ($("key").value) headers.Authorization = `Bearer ${$("key").value}`;
  const sending = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(path, { headers, signal: pending.get(route).signal, ...sending });
  $("unlock").hidden = response.status !== 401;
  const answer = await response.json();
  if (!response.ok) throw new Error(response.status === 401 ? "Enter the key to go on." : answer.error);
  return answer;
}

function reporting(action) {
  return (...values) =>
    action(...values).catch((error) => {
      if (error.name !== "AbortError") $("notes").textContent = error.message;
    });
}

const refresh = reporting(async () => {
  const chosen = [...$("context").querySelectorAll("select")].filter((select) => select.value);
  const context = Object.fromEntries(chosen.map((select) => [select.name, select.value]));
  const user = $("user").value.trim() || null;
  const scenario = $("scenario").value || null;
  const picked = { [scenario === "cart" ? "cart" : "history"]: liked.size ? [...liked.keys()] : null };
  const [list, rules] = await Promise.all([
    call("recommend", { user, context, novelty, scenario, ...picked, n: 8 }),
    call("rules", { user, context, n: 6 }),
  ]);
  $("notes").textContent = list.notes.join(" ");
  $("list").replaceChildren(
    ...list.items.map((row) => element("li", {}, element("strong", {}, row.title ?? row.item), element("small", {}, row.reason))),
  );
  const shown = user || chosen.length ? rules.items : [];
  $("no-rules").textContent = shown.length ? "" : "Choose a user or a context that has rules to see them.";
  $("rules").replaceChildren(...shown.map(ruleRow));
});

function ruleRow(rule) {
  const when = Object.entries(rule.context).map(([key, value]) => `${key} ${value}`);
  const cells = [when.join(", "), rule.value, `${rule.lift.toFixed(2)}x`, rule.count.toLocaleString("en")];
  return element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
}

function chip(text, label, onclick) {
  return element("li", {}, element("button", { type: "button", ariaLabel: label, onclick }, text));
}

function toggle(item, title) {
  if (!liked.delete(item)) liked.set(item, title);
  $("liked").replaceChildren(...[...liked].map(([id, name]) => chip(`${name} ×`, `Remove ${name}`, () => toggle(id, name))));
  $("search").focus(); // the button that had the focus is gone
  search();
  refresh();
}

const search = reporting(async () => {
  const text = $("search").value.trim();
  const found = await call(`items?search=${encodeURIComponent(text)}`);
  const fresh = found.filter((row) => !liked.has(row.item)).slice(0, text ? 6 : 3);
  $("found").replaceChildren(...fresh.map((row) => chip(`+ ${row.title}`, `Add ${row.title}`, () => toggle(row.item, row.title))));
});

const start = reporting(async () => {
  const about = await call("about");
  $("users").replaceChildren(...about.users.map((value) => element("option", { value })));
  $("scenario").replaceChildren(...about.scenarios.map((value) => element("option", { value }, value)));
  $("question").hidden = about.scenarios.length < 2;
  const selects = Object.entries(about.context).map(([name, values]) => {
    const options = values.map((value) => element("option", { value }, value));
    return element("label", {}, name, element("select", { name }, element("option", { value: "" }, "not given"), ...options));
  });
  $("context").replaceChildren(element("legend", {}, "Context"), ...selects);
  $("context").hidden = $("behind").hidden = !selects.length;
  $("novelty").value = about.novelty;
  $("model").textContent = `Model ${about.model}: ${about.description}`;
  await Promise.all([search(), refresh()]);
});

$("controls").addEventListener("input", ({ target }) => {
  if (target === $("novelty")) $("amount").value = novelty = target.valueAsNumber;
  (target === $("search") ? search : refresh)();
});
document.addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.target === $("unlock")) start();
});
start();
