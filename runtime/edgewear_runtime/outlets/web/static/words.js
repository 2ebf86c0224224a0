// A tool's figures in words. Numbers follow the browser's locale, with no thousands mark to misread.
const NUMBER = new Intl.NumberFormat(undefined, { useGrouping: false, maximumFractionDigits: 4 });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const VERDICTS = {
  replace: "Replace now",
  warning: "Replace soon",
  measure: "Measure now",
  ok: "OK",
  counting: "Counting",
  unknown: "No estimate",
};
const ALARMS = { no_load: "No load: broken or missing?", overload: "Overload: look at the tool" };
const QUALITIES = { degraded: "In doubt", bad: "Bad data" };
export const ENDINGS = { worn: "worn", broken: "broken", scheduled: "still good", retired: "retired" };

export const whole = (value) => NUMBER.format(Math.round(value) || 0);
export const decimal = (value) => NUMBER.format(value);
export const microns = (value) => `${decimal(value)}\u00a0µm`;
export const percent = (share) => `${whole(share * 100)}%`;
export const signed = (share) => (Math.round(share * 100) > 0 ? "+" : "") + percent(share);
export const noun = (count, one) => (count === 1 ? one : one + (one.endsWith("s") ? "es" : "s"));
export const counted = (count, one) => `${whole(count)}\u00a0${noun(count, one)}`;
export const joined = (...parts) => parts.filter(Boolean).join(" · ");
export const sentence = (text) => text[0].toUpperCase() + text.slice(1).replace(/(?<![.?!])$/, ".");
export const clock = (time) => CLOCK.format(new Date(time));
export const day = (time) => DAY.format(new Date(time));

// A controller's pockets are bare numbers.
export const toolName = ({ tool }) => (/^\d+$/.test(tool) ? `Tool ${tool}` : tool);
export const fullName = (pocket) => `${toolName(pocket)} on ${pocket.machine}`;

export function span(seconds) {
  const minutes = Math.floor(seconds / 60);
  if (minutes < 1) return `${Math.floor(seconds)}\u00a0s`;
  if (minutes < 60) return `${minutes}\u00a0min`;
  const [hours, more] = [Math.floor(minutes / 60), Math.floor((minutes % 60) / 10) * 10];
  if (hours >= 48) return `${Math.floor(hours / 24)}\u00a0days`;
  return `${hours}\u00a0h${hours < 10 && more ? `\u00a0${more}\u00a0min` : ""}`;
}

// An estimate's state, but for an alarm, a call to measure, and a tool that can only be counted yet.
export function stateOf(tool) {
  if (tool.alarm) return "alarm";
  if (tool.job === "measure" && tool.state !== "warning") return "measure";
  return tool.state === "unknown" && !tool.model ? "counting" : tool.state;
}

// A quiet page must not pass for a guard over tools whose breakage it could not see.
export const unguarded = (tool) => !tool.breakage_shows && !tool.alarm;

export const verdictOf = (tool) => ALARMS[tool.alarm] ?? VERDICTS[stateOf(tool)];
export const cutOrSeen = (tool) => (tool.reasons.includes("age_unknown") ? "seen" : "cut");
const seemsReplaced = (tool) => tool.reasons.includes("possible_unreported_replacement");

export function offerOf(tool) {
  const ago = tool.replaced_passes_ago;
  return seemsReplaced(tool) ? `Yes, replaced${ago ? ` ${counted(ago, "pass")} ago` : " earlier"}` : "";
}

// Why a tool's figures should not be taken at face value, as [label, words].
export function doubtsOf(tool) {
  const doubts = tool.stale ? [["Stale", tool.stale]] : [];
  return tool.quality === "good" ? doubts : [...doubts, [QUALITIES[tool.quality], tool.why.join(". ")]];
}

// How long until it is due. Only a running machine gets a time of day.
export function dueIn(tool, plant) {
  if (!tool.due_s || plant.status.replay) return ""; // a replay runs at its own pace
  if (!tool.paced) return `${span(tool.due_s)} or more`;
  if (tool.stale || tool.due_s > plant.shift_s) return `${span(tool.due_s)} of running`;
  const step = tool.due_s > 1800 ? 300_000 : 1; // or the minutes would flicker
  return `${span(tool.due_s)}, at\u00a0${clock(Math.floor((plant.now_ms + tool.due_s * 1000) / step) * step)}`;
}

// Parts, where at least one more can be made; else passes.
export const dueAfter = (tool) => (tool.due_parts ? [tool.due_parts, "part"] : [tool.due_passes, "pass"]);

export function scoreOf(tool, plant) {
  const score = plant.status.scorecards[tool.model];
  if (!tool.model) return "";
  if (!score?.measurements) return `Model ${tool.model} has not been checked against a measurement yet.`;
  const promised = (value, inWords) => (value == null ? "" : ` (promised ${inWords(value)})`);
  const error =
    microns(score.mae_um) + promised(score.promised_mae_um, (um) => decimal(Math.round(um * 10) / 10));
  const inside =
    score.coverage == null
      ? ""
      : `, ${percent(score.coverage)} in the interval${promised(score.promised_coverage, percent)}`;
  const unaided =
    score.unaided_mae_um == null ? "" : ` Without earlier measurements, off by ${microns(score.unaided_mae_um)}.`;
  return `Model ${tool.model}, ${counted(score.measurements, "check")}: off by ${error}${inside}.${unaided}`;
}
