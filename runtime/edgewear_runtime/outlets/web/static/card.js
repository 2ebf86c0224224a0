// One tool on the board. The style sheet makes it a banner, a row or a tile, by its section.
import { $, clone, fill, showShare, showState } from "./dom.js";
import { keyOf } from "./service.js";
import * as words from "./words.js";

// What the verdict rests on, in a few words.
function factsOf(tool) {
  if (tool.job === "confirm") return "It reads as a new tool";
  if (tool.alarm) return "";
  const limit = tool.limit_um == null ? "" : ` of ${words.whole(tool.limit_um)}`;
  const reprieve = tool.job === "change" && tool.measure_now && "a measurement may let it run on";
  if (tool.wear_um != null) return words.joined(`${words.whole(tool.wear_um)}${limit}\u00a0µm`, reprieve);
  const cutting = tool.cutting_s && `${words.span(tool.cutting_s)} cutting`;
  const leadsWithCount = tool.due_passes == null && tool.job !== "change";
  return words.joined(
    leadsWithCount ? cutting : `${words.counted(tool.pass, "pass")} ${words.cutOrSeen(tool)}`,
    tool.load_rise != null && `load\u00a0${words.signed(tool.load_rise)}`,
    reprieve,
  );
}

// The large figure: what is left or, until that is known, what has been cut.
function leadOf(tool, plant) {
  if (tool.job === "change" || tool.job === "confirm") return { count: "", unit: "", when: "" };
  if (tool.due_passes == null) {
    const when = tool.parts ? words.counted(tool.parts, "part") : "";
    return {
      count: words.whole(tool.pass),
      unit: `${words.noun(tool.pass, "pass")} ${words.cutOrSeen(tool)}`,
      when,
    };
  }
  const [count, one] = words.dueAfter(tool);
  return {
    count: words.whole(count),
    unit: `${words.noun(count, one)} left`,
    when: words.dueIn(tool, plant),
  };
}

// A tile says less: its machine's heading tells of a stop, and a mere count needs no known age.
function doubtsOf(tool, isTile) {
  const implied =
    (tool.job === "confirm" && "possible_unreported_replacement") ||
    (tool.state === "unknown" && "age_unknown");
  const why = tool.why.filter((_, index) => tool.reasons[index] !== implied);
  const doubts = words.doubtsOf({
    ...tool,
    stale: !isTile && tool.stale,
    quality: why.length ? tool.quality : "good",
    why,
  });
  return doubts.map((doubt) => doubt.join(": ")).join(". ");
}

export function drawCard(card, tool, plant, isTile) {
  card ??= clone("card");
  const texts = {
    tool: words.toolName(tool),
    machine: tool.machine,
    verdict: tool.job === "confirm" ? "" : words.verdictOf(tool),
    facts: factsOf(tool),
    offer: words.offerOf(tool),
    doubts: doubtsOf(tool, isTile),
    ...leadOf(tool, plant),
  };
  const offered = {
    replace: tool.job === "change",
    measure: tool.measure_now,
  };
  const drawn = JSON.stringify([texts, offered, tool.job, tool.state, tool.life_used, tool.stale]);
  card.tool = tool;
  if (card.drawn === drawn) return card;
  card.drawn = drawn;
  card.dataset.key = keyOf(tool);
  card.dataset.job = tool.job;
  fill(card, texts);
  showState(card, words.stateOf(tool), Boolean(tool.stale) || tool.quality !== "good");
  showShare(card, texts.count ? tool.life_used : null);
  for (const [press, shown] of Object.entries(offered)) $(`[value=${press}]`, card).hidden = !shown;
  return card;
}
