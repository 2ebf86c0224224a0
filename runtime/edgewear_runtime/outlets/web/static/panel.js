// The tool that someone picked, in full. Only a person changes which tool that is.
import { drawChart } from "./chart.js";
import { $, $$, element, fill, showState } from "./dom.js";
import { showRecord } from "./record.js";
import { keyOf, read } from "./service.js";
import * as words from "./words.js";

const BASES = { count: "From the count.", load: "From the load.", model: "From a model of wear." };
const RETIRED = {
  verdict: "Retired",
  advice: "It comes back if it cuts again.",
  offer: "",
  basis: "",
  note: "",
  guard: "",
  summary: "",
  score: "",
};

const panel = $("#panel");
let shown = {};

function adviceOf(tool, plant) {
  if (tool.alarm)
    return `Seen on its last pass. It clears when the load returns.${tool.state === "replace" ? " It is also due for replacement." : ""}`;
  const measure = tool.measure_now ? "A measurement may let it run longer." : "";
  if (tool.state === "replace") return measure || "Change it before the next part.";
  if (tool.due_passes == null) return measure || "Its life left is not known yet.";
  if (!tool.due_passes) return measure || "It may be due after any pass now.";
  const time = words.dueIn(tool, plant);
  return `Due after ${words.counted(...words.dueAfter(tool))}${time && `: ${time}`}. ${measure}`;
}

// As [label, figure, remark]. What is not known is left out.
function figuresOf(tool) {
  const { whole, counted, span } = words;
  const likely = tool.passes_left > tool.due_passes ? `probably ${whole(tool.passes_left)}` : "";
  const interval =
    tool.wear_low_um == null ? "" : `${whole(tool.wear_low_um)} to ${whole(tool.wear_high_um)}`;
  return [
    tool.due_passes != null && ["Passes left", whole(tool.due_passes), likely],
    tool.due_parts != null && ["Parts left", whole(tool.due_parts), ""],
    tool.wear_um != null && ["Wear", words.microns(Math.round(tool.wear_um)), interval],
    tool.life_used != null && ["Life used", words.percent(tool.life_used), ""],
    tool.load_rise != null && ["Load", words.signed(tool.load_rise), "against its start"],
    [`Passes ${words.cutOrSeen(tool)}`, whole(tool.pass), tool.parts ? counted(tool.parts, "part") : ""],
    tool.cutting_s > 0 && ["Cutting time", span(tool.cutting_s), ""],
  ].filter(Boolean);
}

function textsOf(tool, plant) {
  const idle = tool.idle_s == null || plant.status.replay ? "" : ` Last cut ${words.span(tool.idle_s)} ago.`;
  return {
    verdict: words.verdictOf(tool),
    advice: adviceOf(tool, plant),
    offer: words.offerOf(tool),
    basis: BASES[tool.basis],
    note: tool.note,
    guard: words.unguarded(tool) ? "If this tool breaks, there may be no alarm." : "",
    summary: `Life ${tool.life} of this pocket.${idle}`,
    score: words.scoreOf(tool, plant),
  };
}

function showList(list, tag, rows, parts) {
  if (list.drawn === JSON.stringify(rows)) return;
  list.drawn = JSON.stringify(rows);
  list.replaceChildren();
  for (const row of rows)
    list.appendChild(element(tag)).append(...row.map((text, index) => element(parts[index], text)));
}

// Asks again only when `version` has moved, and drops an answer that is no longer wanted.
async function follow(what, pocket, version, show) {
  const own = shown;
  if (own[what] === version) return;
  own[what] = version;
  const answer = await read(what, pocket);
  if (shown !== own || own[what] !== version) return;
  if (answer) show(answer);
  else delete own[what];
}

function draw() {
  $("figure", panel).hidden = !shown.life || !drawChart($("#chart"), shown.tool, shown.life);
}

function keepCurve(life) {
  shown.life = life;
  draw();
}

// `tool` is undefined for a retired pocket.
export function showPanel(pocket, tool, plant) {
  panel.hidden = !pocket;
  if (!pocket) {
    shown = {};
    return;
  }
  if (shown.key !== keyOf(pocket)) {
    shown = { key: keyOf(pocket) }; // never one tool's curve or record under another's name
    showRecord(pocket, { entries: [], lives: [] });
    $(".body", panel).scrollTop = 0;
  }
  shown.tool = tool;
  const doubts = tool ? words.doubtsOf(tool) : [];
  fill(panel, {
    tool: words.toolName(pocket),
    machine: pocket.machine,
    ...(tool ? textsOf(tool, plant) : RETIRED),
  });
  showState(panel, tool ? words.stateOf(tool) : "retired", doubts.length > 0);
  showList(
    $(".doubts", panel),
    "li",
    doubts.map(([label, why]) => [label, words.sentence(why)]),
    ["b", "span"],
  );
  showList($(".figures", panel), "div", tool ? figuresOf(tool) : [], ["dt", "dd", "dd"]);
  for (const part of $$(":scope > .buttons, [value=retire]", panel)) part.hidden = !tool;
  follow("record", pocket, `${tool?.entered} ${tool?.life}`, (record) => showRecord(pocket, record));
  if (tool) follow("curve", pocket, `${tool.time} ${tool.pass} ${tool.entered} ${tool.limit_um}`, keepCurve);
  else shown.life = shown.curve = undefined;
  if (!shown.life) draw();
}

new ResizeObserver(draw).observe($("#plot"));
