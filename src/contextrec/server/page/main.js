// The shell: navigation, the key, and keeping the screen in step with the address and with the model being served.
//
// Each screen is a module with one function, `open(about)`. It builds the screen's controls for a model, and returns
// `{ node, show }`. `show(parameters)` is then called on every change of the address. A screen whose figures change by
// themselves also returns `refresh`.

import * as address from "./address.js";
import { ask, call, failure, key, server } from "./api.js";
import { byId, element, fill, icon, options, toast } from "./dom.js";
import * as explore from "./explore.js";
import * as health from "./health.js";
import * as item from "./item.js";
import * as rules from "./rules.js";

const SCREENS = new Map([
  ["explore", { title: "Explore", module: explore }],
  ["item", { title: "Items", module: item }],
  ["rules", { title: "Rules", module: rules }],
  ["health", { title: "Health", module: health }],
]);
const KEY_PROBLEMS = {
  wrong_key: "That key is wrong.",
  client_key_refused: "That is the limited key for applications. The console needs the full one.",
};
const POLL_MILLISECONDS = 5000;
const REFRESH_MILLISECONDS = 30_000; // an experiment's report reads a row for each of its users

let about = null; // of the model that the screen was built for; null while that is being asked
let askedVariant = null;
let starts = 0;
let lastSwap = 0;
let shown = null;
const lastParameters = new Map(); // so that each screen is found again as it was left

/** Ask what the model is like, and build the screen anew. */
async function start() {
  const thisStart = ++starts;
  about = shown = null;
  askedVariant = address.current().parameters.get("variant");
  fill(byId("screen"), element("div.skeleton", { role: "status", ariaLabel: "Loading" }));
  fill(byId("model"));
  try {
    const answer = await call("about", { query: { variant: askedVariant } });
    if (thisStart !== starts) return;
    about = answer;
  } catch (error) {
    if (thisStart !== starts || !byId("unlock").hidden) return;
    // A bookmark may name a variant that is no longer served.
    const retry = askedVariant ? () => address.set({ variant: null }) : start;
    fill(byId("screen"), failure(error, retry));
    return;
  }
  byId("unlock").hidden = true;
  byId("key").value = "";
  byId("model").textContent = `Model ${about.model}: ${about.description}`;
  byId("variant-field").hidden = about.variants.length < 2;
  fill(byId("variant"), options(about.variants));
  byId("variant").value = about.variant;
  show();
}

function show() {
  const { screen, parameters } = address.current();
  if (parameters.get("variant") !== askedVariant) return start();
  if (!about) return;
  const name = SCREENS.has(screen) ? screen : "explore";
  lastParameters.set(name, parameters);
  drawNavigation(name);
  if (shown?.name !== name) {
    shown = { name, ...SCREENS.get(name).module.open(about) };
    document.title = `${SCREENS.get(name).title} · contextrec`;
    fill(byId("screen"), shown.node);
    scrollTo(0, 0);
  }
  shown.show(parameters);
}

function drawNavigation(currentName) {
  const links = [...SCREENS].map(([name, { title }]) => {
    // The link of the screen that is open starts it afresh.
    const href = address.link(name, name === currentName ? {} : lastParameters.get(name));
    return element(
      "a",
      { href, "data-key": name, ariaCurrent: name === currentName ? "page" : null },
      icon(name),
      title,
    );
  });
  fill(byId("screens"), links);
}

function lock(problem) {
  about = shown = null;
  key.forget();
  for (const id of ["screens", "screen", "model"]) fill(byId(id));
  byId("variant-field").hidden = true;
  byId("unlock").hidden = false;
  byId("key-problem").textContent = problem;
  byId("key").ariaInvalid = String(Boolean(problem));
  byId("key").select();
}

server.addEventListener("locked", ({ detail: code }) => lock(key.get() ? KEY_PROBLEMS[code] : ""));

server.addEventListener("model", ({ detail: version }) => {
  // Hosts behind one balancer may hold different models for a while, and must not make the page rebuild without end.
  if (!about || version === about.model || Date.now() - lastSwap < POLL_MILLISECONDS) return;
  lastSwap = Date.now();
  toast(`The server switched to model ${version}.`);
  start();
});

byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  // A header holds bytes, and the server compares them with its key in UTF-8.
  key.set(String.fromCharCode(...new TextEncoder().encode(byId("key").value.trim())));
  byId("unlock").hidden = true;
  start();
});

byId("variant").addEventListener("change", ({ target }) => address.set({ variant: target.value }));
address.changes.addEventListener("change", show);

setInterval(() => {
  if (about && !document.hidden) ask("console/version").catch(() => {}); // a failure shows at the screen's next request
}, POLL_MILLISECONDS);
setInterval(() => document.hidden || shown?.refresh?.(), REFRESH_MILLISECONDS);

start();
