// Polls the service and shows its tools. Names and reasons only ever reach the page through textContent.
import { ask } from "./buttons.js";
import { drawChart } from "./chart.js";

const POLL_MS = 2000;
const TIMEOUT_MS = 5000;
const CHOICE_MS = 120_000; // then a page that was left alone goes back to the most urgent tool
const STATES = { replace: "Replace now", warning: "Replace soon", unknown: "No estimate", ok: "OK" };
const QUALITIES = { degraded: "Degraded", bad: "Bad data" };

const $ = (selector, root = document) => root.querySelector(selector);
const keyOf = (tool) => `${tool.machine}/${tool.tool}`;
const whole = (value) => (value == null ? "–" : Math.round(value).toLocaleString("en"));
const percent = (share) => whole(share == null ? null : share * 100);

const rows = new Map();
let plant, heardAt, lost, chosen, choiceTimer, shown, curve;

async function get(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function fill(root, tool, more) {
  const texts = { ...tool, state: STATES[tool.state], passes: whole(tool.passes_left), ...more };
  root.dataset.state = tool.state;
  root.classList.toggle("doubtful", doubtsOf(tool).length > 0);
  $("use", root).setAttribute("href", `#${tool.state}`);
  for (const slot of root.querySelectorAll("[data-text]")) slot.textContent = texts[slot.dataset.text];
}

function span(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? [1, "s"];
  return `${Math.max(0, Math.floor(seconds / size))} ${unit}`;
}

const ageOf = (tool) => (plant.now_ms + Date.now() - heardAt - Date.parse(tool.time)) / 1000;

// Why a tool's numbers should not be taken at face value, as [label, words].
function doubtsOf(tool) {
  const doubts = [];
  if (plant.status.silent.includes(tool.machine)) doubts.push(["Stale", "The machine has stopped sending"]);
  else if (ageOf(tool) > plant.stale_after_s) doubts.push(["Stale", `No new estimate for ${span(ageOf(tool))}`]);
  if (tool.quality !== "good") {
    doubts.push([QUALITIES[tool.quality], tool.reasons.map((reason) => plant.words[reason]).join(". ")]);
  }
  return doubts;
}

function scoreOf(tool) {
  const score = plant.status.scorecards[tool.model];
  if (!score?.measurements) return `Model ${tool.model} has not been checked against a measurement yet.`;
  const promised = (value, text) => (value == null ? "" : ` (promised ${text})`);
  return [
    `Model ${tool.model}, ${score.measurements} check${score.measurements > 1 ? "s" : ""}: `,
    `off by ${score.mae_um} µm`,
    promised(score.promised_mae_um, score.promised_mae_um?.toFixed(1)),
    score.coverage == null ? "" : `, ${percent(score.coverage)}% in the interval`,
    score.coverage == null ? "" : promised(score.promised_coverage, `${percent(score.promised_coverage)}%`),
    ".",
  ].join("");
}

function showHeader() {
  const alerts = lost
    ? [`No contact with the service${plant ? ` for ${span((Date.now() - heardAt) / 1000)}. Everything below is stale` : ""}.`]
    : [...plant.status.problems];
  if (!lost && !plant.healthy && !alerts.length) alerts.push("The service cannot score passes just now.");
  for (const [model, score] of Object.entries(plant?.status.scorecards ?? {})) {
    if (score.retrain) alerts.push(`Retrain model ${model}: measurements disagree with it more than it promised.`);
  }
  if ($("#alerts").textContent !== alerts.join("")) $("#alerts").replaceChildren(...alerts.map((text) => element("p", text)));
  const link = lost ? "Offline" : plant.healthy ? "Live" : "Fault";
  $("#link").textContent = document.body.dataset.link = link;
  if (!plant) return;
  $("#simulated").hidden = !plant.tools.some((tool) => tool.simulated);
  $("#counts").replaceChildren(
    ...Object.entries(STATES).flatMap(([state, words]) => {
      const count = plant.tools.filter((tool) => tool.state === state).length;
      const item = element("span", ` ${state === "ok" ? words : words.toLowerCase()}`);
      item.prepend(element("b", count));
      item.dataset.state = state;
      return count ? [item] : [];
    }),
  );
}

// Rows are kept and moved, not rebuilt, so that 500 of them cost little and a touch is never lost.
function showList() {
  const words = $("#filter").value.toLowerCase().split(/\s+/);
  const tools = plant.tools.filter((tool) => words.every((word) => keyOf(tool).toLowerCase().includes(word)));
  shown = plant.tools.find((tool) => keyOf(tool) === chosen) ?? tools[0] ?? plant.tools[0];
  let next = $("#tools").firstElementChild;
  for (const tool of tools) {
    const key = keyOf(tool);
    if (!rows.has(key)) rows.set(key, $("#row").content.firstElementChild.cloneNode(true));
    const row = rows.get(key);
    const doubts = doubtsOf(tool).map((doubt) => doubt.join(": ")).join(". ");
    const content = JSON.stringify([tool, doubts, tool === shown]);
    if (row.drawn !== content) {
      row.drawn = content;
      row.dataset.key = key;
      fill(row, tool, { doubts });
      $(".gauge i", row).style.width = `${Math.min(1, tool.life_used ?? 0) * 100}%`;
      $("button", row).ariaCurrent = tool === shown;
    }
    if (row === next) next = next.nextElementSibling;
    else $("#tools").insertBefore(row, next);
  }
  while ($("#tools").children.length > tools.length) $("#tools").lastElementChild.remove();
}

async function showDetail() {
  const tool = shown;
  fill($("#detail"), tool, {
    summary: `Life ${tool.life} · pass ${whole(tool.pass)} · ${span(ageOf(tool))} ago${tool.quality === "good" ? " · quality good" : ""}`,
    passesLow: (tool.passes_left_low ?? Infinity) >= tool.passes_left ? "" : `as few as ${whole(tool.passes_left_low)}`,
    parts: whole(tool.parts_left),
    partsNote: tool.parts_left == null ? "not known" : "",
    wear: whole(tool.wear_um),
    interval: tool.wear_low_um == null ? "" : `${whole(tool.wear_low_um)} to ${whole(tool.wear_high_um)}`,
    used: percent(tool.life_used),
    limit: tool.limit_um == null ? "" : `limit ${whole(tool.limit_um)} µm`,
    score: scoreOf(tool),
  });
  $("#doubts").replaceChildren(
    ...doubtsOf(tool).map(([label, words]) => {
      const item = element("li", ` ${words}.`);
      item.prepend(element("b", label, "tag"));
      return item;
    }),
  );
  const version = JSON.stringify(tool);
  if (curve?.version === version) return;
  if (curve?.key !== keyOf(tool)) {
    curve = undefined;
    $("#chart").replaceChildren(); // never one tool's curve under another's name
  }
  const query = new URLSearchParams({ machine: tool.machine, tool: tool.tool });
  const life = await get(`api/curve?${query}`).catch(() => null);
  if (!life || JSON.stringify(shown) !== version) return;
  curve = { ...life, version, key: keyOf(tool) };
  drawChart($("#chart"), tool, curve);
}

function show() {
  showHeader();
  if (!plant) return;
  $("#empty").hidden = plant.tools.length > 0;
  $("main").hidden = !plant.tools.length;
  if (!plant.tools.length) return;
  showList();
  showDetail();
}

async function refresh() {
  try {
    plant = await get("api/tools");
    [heardAt, lost] = [Date.now(), false];
  } catch {
    lost = true;
  }
  show();
}

function choose(key) {
  chosen = key;
  clearTimeout(choiceTimer);
  choiceTimer = setTimeout(() => (chosen = undefined), CHOICE_MS);
  show();
}

async function poll() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

$("#tools").addEventListener("click", ({ target }) => {
  choose(target.closest("li")?.dataset.key);
  $("#detail").scrollIntoView({ block: "nearest" });
});
$("#filter").addEventListener("input", () => choose(undefined));
$("#detail .buttons").addEventListener("click", ({ target }) => {
  if (!target.value) return;
  choose(keyOf(shown)); // it stays in view when it is no longer the most urgent, with Undo at hand
  ask(target.value, shown, refresh);
});
new ResizeObserver(() => curve && drawChart($("#chart"), shown, curve)).observe($("#plot"));
document.addEventListener("visibilitychange", () => document.hidden || refresh());
poll();
