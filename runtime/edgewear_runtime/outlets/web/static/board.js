// Sorts the cards into what to change, what to measure, what is due, and the rest by machine.
import { drawCard } from "./card.js";
import { $, $$, arrange, clone, element, fill, keepingFocus, write } from "./dom.js";
import { holdTabStop } from "./keys.js";
import { find } from "./search.js";
import { keyOf } from "./service.js";
import { counted, fullName, span, unguarded } from "./words.js";

const JOBS = ["change", "measure", "due", "confirm"];
const NATURAL = new Intl.Collator(undefined, { numeric: true }).compare;

let cards = new Map();
let machines = new Map();

export const cardOf = (key) => cards.get(key);

// "Nothing" is said only of the tools that can be judged.
function nothingWords(tools) {
  const untimed = tools.filter((tool) => tool.job === "none" && tool.due_s == null);
  const blind = untimed.filter((tool) => tool.due_passes == null).length;
  const unpaced = untimed.length - blind;
  const asOf = tools.every((tool) => tool.stale) ? ", when last heard." : ".";
  const noneDue = untimed.length < tools.length && !tools.some((tool) => tool.job === "due");
  const others = tools.some((tool) => tool.job !== "none") ? " else" : "";
  const hidden = tools.filter(unguarded);
  const guarded = hidden.length < tools.length;
  const some =
    hidden.length > 3 ? `${hidden.length} of the ${tools.length} tools` : hidden.map(fullName).sort().join(", ");
  const change = [
    !tools.some((tool) => tool.job === "change") &&
      (blind < tools.length ? `Nothing to change${asOf}` : guarded && `No alarms${asOf}`),
    hidden.length &&
      `Breakage may raise no alarm for ${guarded ? some : "any tool here"}: the load is too light or uneven, or not known yet.`,
  ];
  const due = [
    noneDue && `Nothing${others} is due${asOf}`,
    unpaced && `No time yet for ${counted(unpaced, "tool")}, until each has cut twice.`,
    blind && `Life left is not known yet for ${counted(blind, "tool")}.`,
    blind && "It is learnt if you pick the tool and press Replaced at each change.",
  ];
  return {
    change: change.filter(Boolean).join(" "),
    measure: tools.some((tool) => tool.model)
      ? `Nothing ${tools.some((tool) => tool.measure_now) ? "else " : ""}to measure${asOf}`
      : "Nothing now. Measure tools as they come out, so that a model can be trained.",
    due: due.filter(Boolean).join(" "),
  };
}

function showSection(section, tools) {
  write($("h2 b", section), tools.length || "");
  arrange(
    $("ol", section),
    tools.map((tool) => cards.get(keyOf(tool))),
  );
}

// These keep their places, by name, so that a hand finds them again.
function showOthers(tools) {
  const byMachine = new Map();
  for (const tool of tools.sort((a, b) => NATURAL(a.machine, b.machine) || NATURAL(a.tool, b.tool))) {
    byMachine.set(tool.machine, [...(byMachine.get(tool.machine) ?? []), tool]);
  }
  machines = new Map([...byMachine.keys()].map((name) => [name, machines.get(name) ?? clone("machine")]));
  arrange($("#others"), [...machines.values()]);
  for (const [name, own] of byMachine) {
    fill($("h2", machines.get(name)), { name, stale: own[0].stale && `Stale: ${own[0].stale}` });
    machines.get(name).style.setProperty("--tiles", own.length);
    arrange(
      $("ol", machines.get(name)),
      own.map((tool) => cards.get(keyOf(tool))),
    );
  }
}

function showRetired(pockets) {
  const list = $("#retired ul");
  $("#retired").hidden = !pockets.length;
  if (list.drawn === JSON.stringify(pockets)) return;
  list.drawn = JSON.stringify(pockets);
  list.replaceChildren();
  for (const [machine, tool] of pockets) {
    const item = list.appendChild(element("li", "", { tool: { machine, tool } }));
    item.append(element("button", fullName(item.tool)));
  }
}

// A search lifts its matches to the top, and hides only the tools that need nothing.
export function showBoard(plant, chosen) {
  const found = find($("#search").value, plant.tools);
  const rest = found ? plant.tools.filter((tool) => !found.includes(tool)) : plant.tools;
  const draw = (tool) => drawCard(cards.get(keyOf(tool)), tool, plant, !found && tool.job === "none");
  const nothing = nothingWords(plant.tools);
  cards = new Map(plant.tools.map((tool) => [keyOf(tool), draw(tool)]));
  keepingFocus(() => {
    $("#empty").hidden = plant.tools.length > 0;
    $("#jobs").hidden = !plant.tools.length;
    $("#found").hidden = !found;
    $("#found .nothing").hidden = found?.length > 0;
    showSection($("#found"), found ?? []);
    for (const job of JOBS) {
      const [section, own] = [$(`#${job}`), rest.filter((tool) => tool.job === job)];
      const none = job !== "measure" || !plant.tools.some((tool) => tool.job === job);
      section.hidden = !own.length && (Boolean(found) || !nothing[job]);
      showSection(section, own);
      if (job in nothing) write($(".nothing", section), none ? nothing[job] : "");
    }
    write($("#due small"), `next ${span(plant.shift_s)}`);
    showOthers(found ? [] : rest.filter((tool) => tool.job === "none"));
    showRetired(plant.retired);
  });
  for (const [key, card] of cards) card.classList.toggle("chosen", key === chosen);
  for (const card of $$("#jobs .card, #found .card")) notePlace(card);
  holdTabStop();
}

function notePlace(card) {
  const place = [card.offsetLeft, card.offsetTop].join();
  if (place !== card.place) Object.assign(card, { place, movedAt: Date.now() });
}
