// Asking the server, and showing its answer, the wait for it, or its failure.

import { current } from "./address.js";
import { button, element, fill } from "./dom.js";

const TIMEOUT_SECONDS = 20;
const PATIENCE_MILLISECONDS = 400; // for this long an old answer stays, dimmed, so that quick changes do not flicker

/** Sends `locked` when the server refuses the key, and `model` with the version of each answer. */
export const server = new EventTarget();

export const key = {
  get: () => sessionStorage.getItem("key"),
  set: (value) => sessionStorage.setItem("key", value),
  forget: () => sessionStorage.removeItem("key"),
};

/** Return the JSON of a route. A `body` makes it a POST. Each failure throws an error that is fit to show. */
export async function call(path, { query = {}, body, method = body ? "POST" : "GET", signal } = {}) {
  const headers = { "Content-Type": "application/json" };
  if (key.get()) headers.Authorization = `Bearer ${key.get()}`;
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value !== null));
  const timeout = AbortSignal.timeout(TIMEOUT_SECONDS * 1000);
  const request = {
    method,
    headers,
    body: JSON.stringify(body),
    signal: AbortSignal.any([timeout, signal ?? timeout]),
  };
  let response, text;
  try {
    response = await fetch(search.size ? `${path}?${search}` : path, request);
    text = await response.text();
  } catch {
    if (timeout.aborted) throw new Error(`The server did not answer within ${TIMEOUT_SECONDS} seconds.`);
    throw new Error("The server cannot be reached. Check that it is running.");
  }

  const answer = parsed(text);
  if (answer === null || (!response.ok && !answer.error)) {
    const status = `${response.status} ${response.statusText}`.trim();
    throw new Error(`The server, or a proxy in front of it, answered ${status}. It may be down or restarting.`);
  }
  if (response.ok) return answer;
  if (["wrong_key", "client_key_refused"].includes(answer.code)) {
    server.dispatchEvent(new CustomEvent("locked", { detail: answer.code }));
  }
  throw Object.assign(new Error(answer.error), { code: answer.code });
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

/** As `call`, for a route that answers from the model of the chosen variant. */
export async function ask(path, { query, ...rest } = {}) {
  const variant = current().parameters.get("variant");
  const answer = await call(path, { query: { ...query, variant }, ...rest });
  if (answer.model) server.dispatchEvent(new CustomEvent("model", { detail: answer.model }));
  return answer;
}

/**
 * Return a function `load(request, draw)` that fills a node with `draw(await request(signal))`.
 *
 * A newer load cancels the older one. What the node held is removed if the answer is slow or fails, so nothing
 * stays on screen that answers another question. With `clear` it goes at once; with `quiet` it stays during the wait.
 */
export function loader(node) {
  let controller;
  return async function load(request, draw, { clear = false, quiet = false } = {}) {
    controller?.abort();
    controller = new AbortController();
    const { signal } = controller;
    const showWait = () =>
      signal.aborted || fill(node, element("div.skeleton", { role: "status", ariaLabel: "Loading" }));
    const timer = quiet ? null : setTimeout(showWait, PATIENCE_MILLISECONDS);
    if (clear) showWait();
    node.ariaBusy = String(!quiet);
    try {
      const answer = await request(signal);
      const content = signal.aborted ? null : draw(answer);
      if (!signal.aborted) fill(node, content); // `draw` may itself have begun a newer load
    } catch (error) {
      if (!signal.aborted)
        fill(
          node,
          failure(error, () => load(request, draw, { clear: true })),
        );
    }
    clearTimeout(timer);
    if (!signal.aborted) node.ariaBusy = "false";
  };
}

export function failure(error, retry) {
  return element(
    "div.failure",
    { role: "alert" },
    element("p", {}, error.message),
    button("", { onclick: retry }, "Try again"),
  );
}
