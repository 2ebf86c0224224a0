// What is always in sight: whether the page is live, the service's problems, and the tools to change.
import { $, element, fill, write } from "./dom.js";
import { clock, fullName, span } from "./words.js";

const REPLAY = { playing: "Replay", ended: "Replay ended" };

const linkOf = (plant) => (plant.healthy ? (REPLAY[plant.status.replay] ?? "Live") : "Fault");

function alertsOf(plant, lostFor) {
  if (lostFor != null) {
    return [`No contact with the service${plant ? ` for ${span(lostFor)}. Everything below is stale` : ""}.`];
  }
  const drifted = Object.entries(plant.status.scorecards).filter(([, score]) => score.retrain);
  return [
    ...plant.status.problems,
    ...(plant.healthy || plant.status.problems.length ? [] : ["The service cannot score passes just now."]),
    ...drifted.map(
      ([model]) => `Retrain model ${model}: measurements disagree with it more than it promised.`,
    ),
  ];
}

// `lostFor` is in seconds, and null while the service answers.
export function showHeader(plant, lostFor) {
  const alerts = alertsOf(plant, lostFor);
  if ($("#alerts").textContent !== alerts.join(""))
    $("#alerts").replaceChildren(...alerts.map((text) => element("p", text)));
  document.body.dataset.link = lostFor != null ? "Offline" : linkOf(plant);
  write($("#link"), document.body.dataset.link);
  if (!plant) return;
  const urgent = plant.tools.filter((tool) => tool.job === "change");
  fill($("#urgent"), { count: urgent.length, names: `: ${urgent.map(fullName).join(", ")}` }).hidden =
    !urgent.length;
  document.title = `${urgent.length ? `(${urgent.length}) ` : ""}Tool wear`;
  $("#simulated").hidden = !plant.tools.some((tool) => tool.simulated);
  write($("#clock"), plant.status.replay ? "" : clock(plant.now_ms));
}
