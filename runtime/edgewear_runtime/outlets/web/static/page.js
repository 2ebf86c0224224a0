// Polls the service, and joins the parts of the page.
import { cardOf, showBoard } from "./board.js";
import { ask, doAtOnce } from "./dialog.js";
import { $, $$ } from "./dom.js";
import { showHeader } from "./header.js";
import { showPanel } from "./panel.js";
import { confirming, measuring, replacing, retiring } from "./presses.js";
import { keyOf, readPlant } from "./service.js";

const POLL_MS = 2000;
const SETTLE_MS = 1000; // a card that has just moved may not be the one that was aimed at
const PRESSES = { replace: replacing, measure: measuring, retire: retiring, confirm: confirming };

let plant, heardAt, lost, chosen;
let asked = 0;
let answered = 0;

const chosenTool = () => chosen && plant.tools.find((tool) => keyOf(tool) === keyOf(chosen));

function show() {
  showHeader(plant, lost ? (Date.now() - heardAt) / 1000 : null);
  if (!plant) return;
  document.body.classList.toggle("picked", Boolean(chosen));
  showPanel(chosen, chosenTool(), plant);
  showBoard(plant, chosen && keyOf(chosen));
}

async function refresh() {
  const turn = ++asked;
  const news = await readPlant();
  if (turn < answered) return; // it was overtaken
  [answered, lost] = [turn, !news];
  if (news) [plant, heardAt] = [news, Date.now()];
  show();
}

async function poll() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

function choose(pocket) {
  chosen = pocket;
  show();
  if (pocket) $("#panel-name").focus();
}

function close() {
  const card = cardOf(keyOf(chosen));
  choose(undefined);
  (card?.isConnected ? $(".open", card) : $("#board")).focus();
}

function press(button, tool, settled) {
  const now = button.value === "confirm" && settled && !lost;
  if (now && Date.now() - button.pressedAt < SETTLE_MS) return; // the second half of a double press
  button.pressedAt = Date.now();
  (now ? doAtOnce : ask)(PRESSES[button.value](tool));
}

$("#board").addEventListener("click", ({ target }) => {
  const [button, item] = [target.closest("button"), target.closest("li")];
  if (!button) return;
  if (button.value) press(button, item.tool, Date.now() - item.movedAt > SETTLE_MS);
  else choose(item.tool);
});
$("#panel").addEventListener("click", ({ target }) => target.value && press(target, chosenTool(), true));
$("#close").addEventListener("click", close);
$("#urgent").addEventListener("click", () => {
  $("#search").value = "";
  choose(undefined);
  $("#change .open").focus();
});
$("#search").addEventListener("input", () => {
  choose(undefined); // or the tool from before would pass for the one that was looked for
  $("#board").scrollTop = 0;
});
$("#search").addEventListener("keydown", ({ key }) => {
  const found = $$("#found .card");
  if (key === "Enter" && found.length === 1) choose(found[0].tool);
});
document.addEventListener("keydown", ({ key }) => key === "Escape" && chosen && !$("dialog") && close());
document.addEventListener("visibilitychange", () => document.hidden || refresh());
addEventListener("sent", refresh);
poll();
