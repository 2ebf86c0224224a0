// A pocket's record: what people entered, each with its own Undo, and the tools that it held before.
import { ask } from "./dialog.js";
import { $, arrange, clone, fill, keepingFocus, showShare } from "./dom.js";
import { undoing } from "./presses.js";
import { ENDINGS, clock, counted, day, joined, microns, signed } from "./words.js";

const MOST_SHOWN = 8;

let rows = new Map();

function entryWords(entry, present) {
  const when = entry.time && `${day(entry.time)}, ${clock(entry.time)}`;
  const wear = entry.wear_um == null ? "" : microns(entry.wear_um);
  const where = `${entry.life < present ? `an earlier tool (life ${entry.life})` : "this tool"}, after pass ${entry.pass}`;
  const [what, more] = {
    measurement: [`Measured ${wear}`, where],
    replacement: [joined("Replaced", ENDINGS[entry.ended], wear), `began life ${entry.life}`],
    retirement: ["Retired", ""],
  }[entry.cause];
  return {
    what,
    where: joined(when, entry.undone_by ? "taken back" : more),
    action: entry.undone_by ? "Put back" : "Undo",
  };
}

function entryRow(pocket, entry, present) {
  const row = fill(rows.get(entry.id) ?? clone("entry"), entryWords(entry, present));
  row.classList.toggle("undone", Boolean(entry.undone_by));
  $("button", row).onclick = () => ask(undoing(pocket, entry));
  return row;
}

function lifeRow(life, longest) {
  const wear = life.wear_um != null && `measured ${microns(life.wear_um)}`;
  const load = life.load_rise != null && `load ${signed(life.load_rise)}`;
  const words = joined(
    life.finished && day(life.finished),
    ENDINGS[life.ended],
    wear || load,
    !life.exact && "age not known",
  );
  const row = fill(clone("life"), { passes: counted(life.passes, "pass"), words });
  showShare(row, life.passes / longest);
  return row;
}

export function showRecord(pocket, { entries, lives, life }) {
  rows = new Map(entries.slice(0, MOST_SHOWN).map((entry) => [entry.id, entryRow(pocket, entry, life)]));
  keepingFocus(() => arrange($("#entries ol"), [...rows.values()]));
  // The button at hand is always that of the last entry, so a second press cannot reach an older one.
  const last = $("#entries button");
  Object.assign($("#undo"), {
    textContent: last?.textContent ?? "Undo",
    onclick: last?.onclick,
    disabled: !last,
  });
  const recent = lives.slice(-MOST_SHOWN).reverse();
  const longest = Math.max(1, ...recent.map(({ passes }) => passes));
  $("#lives ol").replaceChildren(...recent.map((each) => lifeRow(each, longest)));
}
