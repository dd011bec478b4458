// The state of the page is its URL. The scenario is the part of it that lists findings and actions.

const KINDS = ["given", "do", "then", "ignore"];
const earlier = [];

export const parameters = () => new URLSearchParams(location.search);

/** Return the scenario as a list of {kind, text}. */
export function entries() {
  return [...parameters()].filter(([kind]) => KINDS.includes(kind)).map(([kind, text]) => ({ kind, text }));
}

/** Return the URL with some parameters changed. A null or an empty text takes one away. */
export function urlWith(changes) {
  const next = parameters();
  for (const [name, value] of Object.entries(changes)) {
    if (value === null || value === "") next.delete(name);
    else next.set(name, value);
  }
  return `${location.pathname}?${next}`;
}

export function go(changes, { replace = false } = {}) {
  visit(urlWith(changes), replace);
}

function visit(url, replace) {
  history[replace ? "replaceState" : "pushState"](null, "", url);
  dispatchEvent(new Event("statechange"));
}

function show(list) {
  const next = parameters();
  KINDS.forEach((kind) => next.delete(kind));
  const acts = list.some(({ kind }) => kind === "do");
  for (const { kind, text } of list) next.append(kind === "then" && !acts ? "given" : kind, text);
  visit(`${location.pathname}?${next}`);
}

export function change(list) {
  earlier.push(entries());
  show(list);
}

export const canUndo = () => earlier.length > 0 || entries().length > 0;

/** Go back one change. A scenario that came in a link loses its last entry. */
export function undo() {
  if (canUndo()) show(earlier.pop() ?? entries().slice(0, -1));
}

/** Return the variable that a finding names. Its id, or its state as in `CO2=>=7.5`, may hold an equals sign. */
export const nameIn = (finding) => finding.match(/^(?:[^=~[(]*(?:\[.*\]\.|\(.*\)(?=[=~@])))?[^=~]*/)[0];

export const isAbout = (name) => ({ kind, text }) =>
  kind === "ignore" ? text === name : text.startsWith(`${name}=`) || text.startsWith(`${name}~`);

/** Put a finding or an action in the place of what the scenario says of its variable. */
export function suppose(name, text, { force, isStored }) {
  const others = entries().filter((entry) => !isAbout(name)(entry));
  // What is seen once an action is taken is about the world after it.
  const acts = others.some(({ kind }) => kind === "do");
  change([...others, { kind: force ? "do" : acts && !isStored ? "then" : "given", text }]);
}

/** Take back what the scenario says of a variable or, if that is nothing, leave out its stored finding. */
export function retract(name) {
  const others = entries().filter((entry) => !isAbout(name)(entry));
  change(others.length < entries().length ? others : [...others, { kind: "ignore", text: name }]);
}
