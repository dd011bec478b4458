// The map of a network, on a canvas. Each site or line has a value: a probability, or -1 if it has none.

import { go } from "./scenario.js";

const STOPS = [
  [0.001, [194, 204, 215]], [0.01, [226, 217, 174]], [0.1, [243, 190, 70]], [0.5, [228, 110, 40]], [1, [176, 24, 32]],
];
const [MARGIN, LEAST_MOVE, MOST_LABELS] = [46, 0.05, 60];
const frame = document.getElementById("map");
const [canvas, caption] = frame.children;
const pen = canvas.getContext("2d");
let shape, shown, before, chosen, pressed;
let view = { zoom: 1, x: 0, y: 0 }; // the point of the map that is in the middle

export const geometryKey = () => shape?.key;

export function setGeometry(key, geometry) {
  const span = (values) => values.reduce((a, b) => Math.max(a, b), 0);
  shape = { ...geometry, key, width: span(geometry.x), height: span(geometry.y) };
  shown = null;
  zoom(0);
}

/** Show new values, or with null hide the map. */
export function setValues(data) {
  frame.hidden = !data;
  before = data && shown?.colour === data.colour ? shown.values : null;
  shown = data && { ...data, known: new Set(data.known), absent: new Set(data.absent) };
  caption.textContent = "";
  draw();
}

/** Mark a site or a line, and in a large map move close to it. With null, mark none. */
export function choose(name) {
  const isNew = name !== chosen;
  chosen = name;
  if (!isNew || !shown) return;
  const mark = marks().all.find(({ index }) => shape.names[index] === name);
  if (name === null) zoom(0);
  else if (mark && shape.sites.length > MOST_LABELS) {
    pan(canvas.clientWidth / 2 - mark.x, canvas.clientHeight / 2 - mark.y);
    view.zoom = Math.max(view.zoom, Math.sqrt(shape.sites.length) / 4);
  }
  draw();
}

function colour(prob) {
  if (prob < 0) return "#d3dae2";
  const k = Math.max(STOPS.findIndex(([stop]) => prob <= stop + 1e-9), 1);
  const [[low, from], [high, to]] = STOPS.slice(k - 1, k + 1);
  const share = Math.max(Math.log(prob / low) / Math.log(high / low), 0);
  return `rgb(${from.map((part, c) => Math.round(part + share * (to[c] - part)))})`;
}

function scale() {
  const room = (pixels, extent) => (pixels - 2 * MARGIN) / (extent || 1e-3);
  return view.zoom * Math.min(room(canvas.clientWidth, shape.width), room(canvas.clientHeight, shape.height));
}

/** Return the sites and the lines on the screen, each with the index of its name and value. */
function marks() {
  const [factor, left, top] = [scale(), canvas.clientWidth / 2, canvas.clientHeight / 2];
  const placed = shape.sites.map((index, k) => (
    { index, x: left + (shape.x[k] - view.x) * factor, y: top + (shape.y[k] - view.y) * factor }));
  const exists = ({ index }) => !shown.absent.has(index);
  const sites = placed.filter(exists);
  const lines = [...shape.lines, ...shown.lines].map(([one, other, index, isSure]) => {
    const ends = [placed[one], placed[other]];
    return { index, ends, isSure, x: (ends[0].x + ends[1].x) / 2, y: (ends[0].y + ends[1].y) / 2 };
  }).filter((line) => exists(line) && line.ends.every(exists));
  return { sites, lines, all: [...sites, ...lines.filter(({ index }) => index >= 0)] };
}

function circle({ x, y }, radius, fill, stroke) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  Object.assign(pen, { fillStyle: fill, strokeStyle: stroke, lineWidth: 1.3 });
  if (fill) pen.fill();
  if (stroke) pen.stroke();
}

function draw() {
  if (!shown || frame.hidden) return;
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  pen.scale(devicePixelRatio, devicePixelRatio);
  const { sites, lines, all } = marks();
  const value = ({ index }) => shown.values[index] ?? -1;
  const faintestFirst = (list) => list.toSorted((a, b) => value(a) - value(b));
  const isVisible = ({ x, y }) => x > 0 && y > 0 && x < width && y < height;
  const radius = Math.min(Math.max(0.08 * scale() / Math.sqrt(shape.sites.length), 1.8), 9);
  for (const mark of all) {
    const moved = before ? value(mark) - before[mark.index] : 0;
    if (Math.abs(moved) > LEAST_MOVE) circle(mark, radius + 7, moved > 0 ? "#c5303024" : "#2b6cb030");
  }
  for (const line of faintestFirst(lines)) {
    pen.beginPath();
    line.ends.forEach(({ x, y }) => pen.lineTo(x, y));
    const lineWidth = Math.max(radius / 3, 1) + 4 * Math.max(value(line), 0);
    Object.assign(pen, { strokeStyle: colour(value(line)), lineWidth, lineCap: "round" });
    pen.setLineDash(line.isSure ? [] : [lineWidth, 2.5 * lineWidth]);
    pen.stroke();
  }
  pen.setLineDash([]);
  for (const site of faintestFirst(sites.filter(isVisible))) {
    circle(site, radius + 2 * Math.max(value(site), 0), colour(value(site)));
  }
  all.filter(({ index }) => shown.known.has(index)).forEach((mark) => circle(mark, radius + 2, null, "#1f2933"));
  const visible = all.filter(isVisible);
  Object.assign(pen, { font: "12px system-ui, sans-serif", textAlign: "center" });
  const taken = [];
  const marked = visible.find(({ index }) => shape.names[index] === chosen);
  if (marked) {
    circle(marked, radius + 8, null, "#2b6cb0");
    label(marked, [radius + 19], taken);
  }
  if (visible.length > MOST_LABELS) return;
  for (const mark of faintestFirst(visible).reverse()) {
    if (mark !== marked) label(mark, mark.ends ? [-6, 15] : [radius + 17, -radius - 8], taken);
  }
}

/** Write a name at the first of some distances below its mark at which it covers none that is `taken`. */
function label(mark, distances, taken) {
  const name = shape.names[mark.index].slice(0, 40);
  const half = pen.measureText(name).width / 2 + 2;
  const x = Math.min(Math.max(mark.x, half), canvas.clientWidth - half);
  const isFree = (y) => taken.every((other) => Math.abs(other.y - y) > 13 || Math.abs(other.x - x) > other.half + half);
  const y = distances.map((below) => mark.y + below).find(isFree);
  if (y === undefined) return;
  taken.push({ x, y, half });
  const text = [name, x, y];
  Object.assign(pen, { strokeStyle: "white", lineWidth: 3, fillStyle: mark.ends ? "#66727f" : "#1f2933" });
  pen.strokeText(...text);
  pen.fillText(...text);
}

/** Zoom by a factor, keeping a point of the screen still. With 0, show all. */
export function zoom(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  if (factor === 0) {
    view = { zoom: 1, x: shape.width / 2, y: shape.height / 2 };
    return draw();
  }
  const was = scale();
  view.zoom = Math.min(Math.max(view.zoom * factor, 0.5), 500);
  const share = scale() / was - 1;
  pan(share * (canvas.clientWidth / 2 - x), share * (canvas.clientHeight / 2 - y));
}

function pan(right, down) {
  view.x -= right / scale();
  view.y -= down / scale();
  draw();
}

function nearest(x, y, within) {
  const distance = (mark) => Math.hypot(mark.x - x, mark.y - y);
  const nowhere = { index: null, x: Infinity, y: Infinity };
  const mark = marks().all.reduce((best, each) => (distance(each) < distance(best) ? each : best), nowhere);
  return distance(mark) <= within ? mark.index : null;
}

function describe(index) {
  const percent = (prob) => `${shown.exact ? "" : "≈"}${Number((100 * prob).toPrecision(3))}%`;
  const [prob, was] = [shown.values[index], before?.[index]];
  const moved = was >= 0 && percent(was) !== percent(prob) ? `, from ${percent(was)}` : "";
  caption.textContent = index === null ? "" : shape.names[index] + (prob < 0 ? "" : `: ${percent(prob)}${moved}`);
  canvas.style.cursor = index === null ? "" : "pointer";
}

const open = (index) => index === null || go({ about: shape.names[index], state: null });

canvas.onpointerdown = (event) => {
  pressed = { x: event.offsetX, y: event.offsetY, travelled: 0 };
  canvas.setPointerCapture(event.pointerId);
};
canvas.onpointermove = ({ offsetX: x, offsetY: y }) => {
  if (!pressed) return describe(nearest(x, y, 14));
  pan(x - pressed.x, y - pressed.y);
  pressed = { x, y, travelled: pressed.travelled + Math.hypot(x - pressed.x, y - pressed.y) };
};
canvas.onpointerup = (event) => {
  if (pressed?.travelled < 5) open(nearest(event.offsetX, event.offsetY, 14));
  pressed = null;
};
canvas.onpointercancel = () => (pressed = null);
canvas.onwheel = (event) => {
  event.preventDefault();
  zoom(Math.exp(-event.deltaY / 400), event.offsetX, event.offsetY);
};
canvas.onkeydown = (event) => {
  const middle = () => nearest(canvas.clientWidth / 2, canvas.clientHeight / 2, Infinity);
  const action = {
    ArrowLeft: () => pan(40, 0), ArrowRight: () => pan(-40, 0), ArrowUp: () => pan(0, 40), ArrowDown: () => pan(0, -40),
    "+": () => zoom(1.6), "=": () => zoom(1.6), "-": () => zoom(0.625), 0: () => zoom(0), Enter: () => open(middle()),
  }[event.key];
  if (!action || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  action();
  describe(middle());
};
new ResizeObserver(draw).observe(canvas);
