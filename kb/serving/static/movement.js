// Putting new HTML in the place of the old, so that one sees how each probability moved.

const LEAST_MOVE = 0.005;
let before = new Map();
let now = new Map();

/** From here on, probabilities are compared with those that are shown now. */
export function startComparing() {
  before = now;
  now = new Map();
}

export function replace(section, html) {
  const active = section.contains(document.activeElement) ? document.activeElement : null;
  const old = section.querySelector("#board");
  const scrolled = old && [old.scrollLeft, old.scrollTop];
  section.innerHTML = html; // the server has escaped all text
  const board = section.querySelector("#board");
  board?.scrollTo(...(scrolled ?? towardsFirstCard(board)));
  section.querySelectorAll(".time-line .cursor").forEach(centre);
  section.querySelectorAll("[data-p]").forEach(showMove);
  if (active && active !== section) refocus(section, active);
}

/** Return how far to scroll a diagram, to have its first card in the middle. */
function towardsFirstCard(board) {
  const [frame, card] = [board, board.querySelector(".card")].map((each) => each.getBoundingClientRect());
  return [card.x - frame.x + (card.width - frame.width) / 2, card.y - frame.y + (card.height - frame.height) / 2];
}

/** In a narrow window, scroll a time line to the step that is shown. */
function centre(cursor) {
  const frame = cursor.closest(".wide");
  frame.scrollLeft = cursor.getBoundingClientRect().left - frame.getBoundingClientRect().left - frame.clientWidth / 2;
}

function showMove(element) {
  const prob = Number(element.dataset.p);
  const was = before.get(element.dataset.key);
  now.set(element.dataset.key, prob);
  if (was === undefined || Math.abs(prob - was) < LEAST_MOVE) return;
  const points = Math.round(100 * Math.abs(prob - was)) || "";
  const mark = document.createElement("em");
  mark.className = prob > was ? "move up" : "move down";
  mark.textContent = `${prob > was ? "▲" : "▼"}${points}`;
  mark.title = `It was ${(100 * was).toPrecision(3)}%`;
  element.querySelector(".figure").after(mark);
  if (!matchMedia("(prefers-reduced-motion)").matches) {
    const widths = [was, prob].map((each) => `${100 * each}%`);
    element.querySelector("i").animate({ width: widths }, { duration: 400, easing: "ease-out" });
  }
}

/** Give the focus to what has taken the place of an element. */
function refocus(section, old) {
  const identity = (element) => element.id || element.dataset.key || element.textContent;
  const controls = [...section.querySelectorAll("a, button, input, select")];
  controls.find((element) => identity(element) === identity(old))?.focus({ preventScroll: true });
}
