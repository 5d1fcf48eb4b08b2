// The address holds all state, as in `#/explore?user=7&scenario=next`. After the `#`, no user's id reaches a log.

export const changes = new EventTarget();

/** Return the screen's name and its parameters. */
export function current() {
  const [, screen, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  return { screen, parameters: new URLSearchParams(query) };
}

/** Return the address of a screen, for the same variant. */
export function link(screen, values = {}) {
  const parameters = new URLSearchParams(values);
  const variant = current().parameters.get("variant");
  if (variant) parameters.set("variant", variant);
  else parameters.delete("variant");
  return hash(screen, parameters);
}

function hash(screen, parameters) {
  return parameters.size ? `#/${screen}?${parameters}` : `#/${screen}`;
}

/** Change the parameters with `edit`. With `replace`, as while someone types, Back skips the step. */
export function change(edit, { replace = false } = {}) {
  const { screen, parameters } = current();
  edit(parameters);
  if (hash(screen, parameters) === location.hash) return;
  history[replace ? "replaceState" : "pushState"](null, "", hash(screen, parameters));
  changes.dispatchEvent(new Event("change"));
}

/** Set some parameters. One that is null or empty is removed. */
export function set(values, options) {
  change((parameters) => {
    for (const [name, value] of Object.entries(values)) {
      if (value === null || value === "") parameters.delete(name);
      else parameters.set(name, value);
    }
  }, options);
}

/** Remove one of a parameter's values, by its place among them. */
export function remove(name, place) {
  change((parameters) => {
    const kept = parameters.getAll(name).toSpliced(place, 1);
    parameters.delete(name);
    for (const value of kept) parameters.append(name, value);
  });
}

/** Return the context in the parameters `context.KEY`. A key that the model lacks, as after a swap, is left out. */
export function contextOf(parameters, about) {
  const given = Object.keys(about.context).filter((key) => parameters.get(`context.${key}`));
  return Object.fromEntries(given.map((key) => [key, parameters.get(`context.${key}`)]));
}

/** The reverse of `contextOf`. */
export function contextParameters(context) {
  return Object.fromEntries(Object.entries(context).map(([key, value]) => [`context.${key}`, value]));
}

addEventListener("popstate", () => changes.dispatchEvent(new Event("change")));
