// Asking the server for a part of the page, and showing the progress of one that takes long.

import { parameters } from "./scenario.js";

const QUIET_MILLISECONDS = 400;
const panel = document.getElementById("progress");
const running = new Set();

export class Refusal extends Error {
  constructor(status, { error, hint }) {
    super(error);
    Object.assign(this, { status, hint });
  }
}

async function post(path, body, signal) {
  const token = sessionStorage.getItem("token");
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body), signal });
  const reply = await response.json();
  if (!response.ok) throw new Refusal(response.status, reply);
  return reply;
}

/** Return {html, data, revision} for the URL as it is now. The `signal` stops the server's work too. */
export async function fetchPart(name, signal, { quiet = false } = {}) {
  const now = parameters();
  const call = Math.random().toString(36).slice(2);
  const body = Object.fromEntries([...now.keys()].map((key) => [key, now.getAll(key)]));
  const timer = quiet ? null : setInterval(() => showProgress(call), QUIET_MILLISECONDS);
  try {
    return await post(`page/${name}`, { ...body, call }, signal);
  } finally {
    clearInterval(timer);
    running.delete(call);
    panel.hidden = running.size === 0;
  }
}

async function showProgress(call) {
  running.add(call);
  const { stage, done, total } = await post("page/progress", { call }).catch(() => ({}));
  if (!stage || running.values().next().value !== call) return;
  panel.hidden = false;
  panel.querySelector("span").textContent = stage;
  const bar = panel.querySelector("progress");
  if (total > 1) bar.value = done / total;
  else bar.removeAttribute("value");
}
