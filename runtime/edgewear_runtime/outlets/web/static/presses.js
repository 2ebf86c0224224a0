// What each button asks, sends and then reports. A press holds the tool as it stood when the button was pressed,
// and its event names that life or entry, so the service refuses it if someone else got there first.
import { ENDINGS, clock, counted, cutOrSeen, day, fullName, microns } from "./words.js";

function described(entry) {
  const wear = entry.wear_um == null ? "" : microns(entry.wear_um);
  const about =
    entry.cause === "replacement" ? [ENDINGS[entry.ended], wear].filter(Boolean).join(", ") : wear;
  return `the ${entry.cause}${about ? ` (${about})` : ""}`;
}

const passesOf = (tool) => (cutOrSeen(tool) === "seen" ? "at least " : "") + counted(tool.pass, "pass");

// A press that makes an entry, which can then be taken back.
const entering = (tool, cause, press) => ({
  pocket: tool,
  reverse: (event) => undoing(tool, { ...event, cause }),
  ...press,
});

export const replacing = (tool) =>
  entering(tool, "replacement", {
    title: `Replacement of ${fullName(tool)}`,
    explanation: `The old tool has cut ${passesOf(tool)}. The count starts again.`,
    fields: ["why", "wear", "ago"],
    wear: "Its flank wear in µm, if measured",
    save: "Save replacement",
    event: (form, wear_um) => ({
      type: "tool_replaced",
      life: tool.life,
      ended: form.ended.value || undefined,
      passes_ago: Number(form.ago.value) || undefined,
      wear_um,
    }),
    done: (event) => `Saved ${described({ ...event, cause: "replacement" })} of ${fullName(tool)}.`,
  });

// The tool reads as new. Where the service cannot say since when, the operator is asked.
export function confirming(tool) {
  const ago = tool.replaced_passes_ago;
  if (!ago) return replacing(tool);
  return entering(tool, "replacement", {
    title: `Was ${fullName(tool)} replaced?`,
    explanation: `It has read as new for ${counted(ago, "pass")}. Those will count for the new tool.`,
    fields: [],
    save: "Yes, it was replaced",
    event: () => ({ type: "tool_replaced", life: tool.life, passes_ago: ago }),
    done: () => `Saved the replacement of ${fullName(tool)}, ${counted(ago, "pass")} ago.`,
  });
}

export function measuring(tool) {
  const removed = (event) => event.life < tool.life;
  const estimate =
    tool.wear_um == null ? "" : `, and its wear is estimated at ${microns(Math.round(tool.wear_um))}`;
  return entering(tool, "measurement", {
    title: `Measurement of ${fullName(tool)}`,
    explanation: `The tool in use has cut ${passesOf(tool)}${estimate}.`,
    // Straight after a replacement, the tool worth measuring is the one that came out.
    fields: tool.life > 1 ? ["which", "wear"] : ["wear"],
    measured: tool.life > 1 && tool.pass === 0 ? "removed" : "present",
    wear: "Flank wear in µm",
    needsWear: true,
    save: "Save measurement",
    event: (form, wear_um) => ({
      type: "wear_measured",
      wear_um,
      ...(form.measured.value === "removed" ? { life: tool.life - 1 } : { life: tool.life, pass: tool.pass }),
    }),
    done: (event) =>
      `Saved ${microns(event.wear_um)} for ${removed(event) ? "the tool that came out of " : ""}${fullName(tool)}.`,
  });
}

export const retiring = (tool) =>
  entering(tool, "retirement", {
    title: `Retire ${fullName(tool)}?`,
    explanation:
      "For a pocket that is no longer used. It leaves the page, and comes back if it cuts again. Its history stays.",
    fields: [],
    save: "Retire it",
    event: () => ({ type: "tool_retired", life: tool.life }),
    done: () => `Retired ${fullName(tool)}.`,
  });

const EFFECTS = {
  replacement: [
    "The passes since then count for the tool before it.",
    "The passes since then count for a new tool.",
  ],
  measurement: [
    "The estimates are worked out again without it.",
    "The estimates are worked out again with it.",
  ],
  retirement: ["The pocket returns to the page.", "The pocket leaves the page."],
};

// Takes an entry back or, if it was taken back, puts it back.
export function undoing(pocket, entry) {
  const back = Boolean(entry.undone_by);
  const what = `${described(entry)} of ${fullName(pocket)}`;
  const entered = entry.time ? `Entered ${day(entry.time)}, ${clock(entry.time)}. ` : "";
  return {
    pocket,
    title: `${back ? "Put back" : "Take back"} ${what}?`,
    explanation: `${entered}${EFFECTS[entry.cause][Number(back)]} Nothing else is changed.`,
    fields: [],
    save: back ? "Put it back" : "Take it back",
    event: () => ({ type: "undo", target: entry.undone_by ?? entry.id }),
    done: () => `${back ? "Put back" : "Took back"} ${what}.`,
    reverse: (event) => undoing(pocket, { ...entry, undone_by: back ? null : event.id }),
    verb: back ? "Put back" : "Undo",
  };
}
