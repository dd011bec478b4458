// Keeps the parts of the page in step with the URL, and turns clicks and keys into changes of the URL.

import * as map from "./map.js";
import { replace, startComparing } from "./movement.js";
import { fetchPart, Refusal } from "./requests.js";
import * as scenario from "./scenario.js";

const SCENARIO = ["given", "do", "then", "ignore", "at", "approximate"];
const OF_INSTANCE = ["time", "causes", "neighbours", "why", "checks", "action", "levers"];
/** The parameters on which each part depends. */
const READS = {
  clock: ["at"],
  view: [...SCENARIO, "view", "colour", "of", "by", "group", "page"],
  suspects: [...SCENARIO, "search", "rank"],
  box: [...SCENARIO, "ask"],
  ...Object.fromEntries(["instance", ...OF_INSTANCE].map((name) => [name, [...SCENARIO, "about", "state"]])),
};
const WORDS = { given: "seen", do: "forced", then: "then seen", ignore: "left out" };
const WATCH_MILLISECONDS = 3000;

const $ = (id) => document.getElementById(id);
const shown = new Map(); // for each part, the parameters that it shows
const unfinished = new Set();
let work = new AbortController();
let revision, compared, subject, clock;

function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

const button = (text, onclick) => element("button", { onclick }, text);
const valuesOf = (names) => JSON.stringify(names.map((name) => scenario.parameters().getAll(name)));
const wanted = (name) => valuesOf(READS[name]) + (name === "view" && scenario.parameters().has("about"));

async function load(name, signal) {
  const key = wanted(name);
  unfinished.delete(name);
  if (shown.get(name) === key) return;
  const reply = await fetchPart(name, signal);
  if (name === "view" && reply.data && reply.data.geometry !== map.geometryKey()) {
    map.setGeometry(reply.data.geometry, (await fetchPart("geometry", signal)).data);
  }
  signal.throwIfAborted();
  replace($(name), reply.html);
  for (const text of reply.warnings ?? []) $(name).append(element("p", { className: "remark warning" }, text));
  if (name === "view") map.setValues(reply.data);
  if (name === "clock") clock = reply.data;
  if (name === "instance") subject = reply.data.name;
  revision ??= reply.revision;
  shown.set(name, reply.done < 1 ? null : key);
  if (reply.done < 1) unfinished.add(name);
  $(name).classList.remove("stale");
  $(name).dispatchEvent(new Event("shown", { bubbles: true }));
}

/** Load parts one after another. One that is refused says why, in its own place. */
async function loadEach(names, signal) {
  for (const name of names) {
    await load(name, signal).catch((error) => {
      if (!(error instanceof Refusal) || error.status === 409) throw error;
      $(name).replaceChildren(element("div", { className: "refusal" }, ...explained(error)));
      $(name).classList.remove("stale");
      shown.delete(name);
    });
  }
}

async function update() {
  work.abort();
  const { signal } = (work = new AbortController());
  const now = scenario.parameters();
  const about = now.get("about");
  showScenario(now);
  if (compared !== valuesOf(SCENARIO)) startComparing();
  compared = valuesOf(SCENARIO);
  for (const name of Object.keys(READS)) {
    const isAbsent = READS[name].includes("about") ? !about : name === "box" && !now.get("ask");
    if (isAbsent) {
      $(name).replaceChildren();
      shown.set(name, wanted(name));
    }
    $(name).classList.toggle("stale", shown.get(name) !== wanted(name));
  }
  document.body.classList.toggle("about", Boolean(about));
  document.body.ariaBusy = "true";
  try {
    await load("clock", signal);
    await load(about ? "instance" : "view", signal);
    $("trouble").hidden = true;
    if (about) await loadEach(["view"], signal);
    map.choose(about ? subject : null);
    await Promise.all([loadEach(["suspects", "box"], signal), loadEach(OF_INSTANCE, signal)]);
    // In a large knowledge base, the suspects are shown as they are found.
    while (unfinished.size > 0) await loadEach([...unfinished], signal);
  } catch (error) {
    if (!signal.aborted) await showTrouble(error, signal);
    if (!signal.aborted) await loadEach(["box"], signal).catch(() => null); // SQL may work even so
  }
  if (signal === work.signal) document.body.ariaBusy = "false";
}

function explained(error) {
  const parts = [element("p", {}, element("b", {}, error.message)), element("p", {}, error.hint ?? "")];
  if (error.status === 422 && !scenario.parameters().has("approximate")) {
    parts.push(button("Answer approximately", () => scenario.go({ approximate: "yes" })));
  }
  return parts;
}

async function showTrouble(error, signal) {
  const trouble = $("trouble");
  const problem = error instanceof TypeError ? { message: "The server does not answer." } : error;
  trouble.replaceChildren(...explained(problem));
  if (error.status === 403) {
    const field = element("input", { type: "password", placeholder: "The server's token", ariaLabel: "Token" });
    field.onchange = () => {
      sessionStorage.setItem("token", field.value);
      update();
    };
    trouble.replaceChildren(element("p", {}, element("b", {}, error.message)), field);
  } else if (error.status === 400) {
    if (scenario.canUndo()) trouble.append(button("Undo", scenario.undo));
    trouble.append(button("Overview", () => scenario.go({ about: null, state: null, at: null })));
  } else if (error.status === 409) {
    const reply = await fetchPart("conflict", signal).catch(() => null);
    if (reply) trouble.innerHTML = reply.html;
  } else {
    trouble.append(button("Try again", update));
  }
  trouble.hidden = signal.aborted;
  trouble.scrollIntoView({ block: "nearest" });
}

function showScenario(now) {
  const list = scenario.entries();
  const chip = (kind, word, text, remove) => {
    const cross = Object.assign(button("×", remove), { ariaLabel: `Remove ${text}` });
    return element("li", { className: kind }, element("small", {}, word), text, cross);
  };
  $("scenario").replaceChildren(
    ...list.map(({ kind, text }, k) => chip(kind, WORDS[kind], text, () => scenario.change(list.toSpliced(k, 1)))));
  if (now.has("approximate")) {
    $("scenario").append(chip("ignore", "allowed", "approximations", () => scenario.go({ approximate: null })));
  }
  $("undo").disabled = !scenario.canUndo();
  $("clear").disabled = list.length === 0;
  for (const name of ["search", "ask"]) if (document.activeElement !== $(name)) $(name).value = now.get(name) ?? "";
  document.title = [now.get("about"), "prmkb"].filter(Boolean).join(" · ");
}

const forces = (event) => event.shiftKey || document.querySelector("[name=mode]:checked").value === "force";

function clickState(state, force) {
  const { name, key, stored } = state.dataset;
  const isTheSame = state.ariaPressed === "true" && (!force || state.classList.contains("forced"));
  const isStoredAction = stored === undefined && !scenario.entries().some(scenario.isAbout(name));
  if (isTheSame && !isStoredAction && Number(state.dataset.p) > 1 - 1e-9) scenario.retract(name);
  else scenario.suppose(name, key, { force, isStored: stored !== undefined });
}

function typeMeasurement(field, force) {
  const { name, stored } = field.dataset;
  const value = field.value.trim();
  if (value) scenario.suppose(name, `${name}=${value}`, { force, isStored: stored !== undefined });
  else if (field.defaultValue) scenario.retract(name);
}

/** Return a finding with the step that is shown, if it needs one and names none. */
function dated(finding) {
  const name = scenario.nameIn(finding).trimEnd();
  const attribute = name.replace(/\(.*\)$/, "").split(".").pop();
  return clock?.varying.includes(attribute) ? `${name}@${clock.time}${finding.slice(name.length).trim()}` : finding;
}

function clickTimeLine(picture, event) {
  const [first, last, left, right] = picture.dataset.steps.split(" ").map(Number);
  const box = picture.getBoundingClientRect();
  const share = ((event.clientX - box.left) / box.width - left) / (right - left);
  if (share >= 0 && share <= 1) scenario.go({ at: first + Math.round(share * (last - first)) });
}

document.addEventListener("click", (event) => {
  const target = event.target.closest(".state, [data-go], [data-retract], [data-zoom], .time-line");
  if (!target) return;
  const { go, entry, retract, zoom } = target.dataset;
  if (go) {
    const changes = JSON.parse(go);
    target.href = scenario.urlWith(changes); // so that a new tab gets the scenario too
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    scenario.go(changes);
    if (changes.about) {
      $("instance").focus({ preventScroll: true });
      document.querySelector("main").scrollIntoView();
    }
  } else if (entry) scenario.change(scenario.entries().filter(({ text }) => text !== entry));
  else if (retract) scenario.retract(retract);
  else if (zoom) map.zoom(Number(zoom));
  else if (target.matches(".state")) clickState(target, forces(event));
  else clickTimeLine(target, event);
});

document.addEventListener("change", ({ target }) => {
  if (!target.dataset.sets) return;
  const { about, of } = target.closest("[data-about], [data-of]")?.dataset ?? {};
  const context = { ...(about && { about }), ...(of && { of, group: null, page: null }) };
  scenario.go({ ...context, [target.dataset.sets]: target.value });
});

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  const isTyping = target.matches("textarea, input:not([type=radio], [type=range])");
  if (key === "Enter" && target.matches(".measurement")) typeMeasurement(target, forces(event));
  else if (key === "Enter" && target === $("ask") && !event.shiftKey) $("asking").requestSubmit();
  else if (key === "z" && (event.ctrlKey || event.metaKey) && !isTyping) scenario.undo();
  else if (key === "/" && !isTyping) $("search").focus();
  else if (key === "Escape" && !$("progress").hidden) $("cancel").click();
  else return;
  event.preventDefault();
});

$("undo").onclick = scenario.undo;
$("clear").onclick = () => scenario.change([]);
$("cancel").onclick = () => {
  work.abort();
  $("trouble").replaceChildren(element("p", {}, "Cancelled. What is faded is out of date."), button("Go on", update));
  $("trouble").hidden = false;
};
$("search").oninput = ({ target }) => scenario.go({ search: target.value, rank: null }, { replace: true });
$("typed").onsubmit = (event) => {
  event.preventDefault();
  const text = dated(event.target.finding.value.trim());
  if (text) scenario.suppose(scenario.nameIn(text), text, { force: forces(event) });
  event.target.reset();
};
$("asking").onsubmit = (event) => {
  event.preventDefault();
  shown.delete("box");
  scenario.go({ ask: $("ask").value });
};

/** Follow the writes of other processes. */
async function watch() {
  if (!document.hidden && document.body.ariaBusy === "false" && !work.signal.aborted) {
    const reply = await fetchPart("revision", undefined, { quiet: true }).catch(() => null);
    if (reply && revision && reply.revision !== revision) {
      shown.clear();
      compared = null;
      update();
    }
    revision = reply?.revision ?? revision;
  }
  setTimeout(watch, WATCH_MILLISECONDS);
}

addEventListener("statechange", update);
addEventListener("popstate", update);
update();
watch();
