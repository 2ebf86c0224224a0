// One tool's curve, drawn at the size of its box so that the labels keep their size.
import { microns } from "./words.js";

const known = (points, value) => points.map(value).filter((point) => point.value != null);
const hundred = (share) => (share == null ? null : share * 100);

// Wear if there is any; else the load; else a model's share of life. A count alone makes no curve.
function seriesOf(tool, { points, measurements }) {
  const wear = known(points, ([pass, value, low, high]) => ({ pass, value, low, high }));
  const load = known(points, ([pass, , , , , rise]) => ({ pass, value: hundred(rise) }));
  const used = known(points, ([pass, , , , share]) => ({ pass, value: hundred(share) }));
  if (wear.length) {
    const limitWords = `Limit ${microns(Math.round(tool.limit_um))}`;
    return { title: "Wear, µm", series: wear, limit: tool.limit_um, limitWords, measurements };
  }
  if (tool.model && used.length)
    return { title: "Life used, %", series: used, limit: 100, limitWords: "End of life" };
  return load.length > 1 ? { title: "Load against its start, %", series: load } : null;
}

// Round steps that take in zero.
function ticks(least, most, count) {
  const power = 10 ** Math.floor(Math.log10((most - least) / count));
  const step = Math.max(1, [1, 2, 5, 10].find((factor) => factor * power * count >= most - least) * power);
  const first = Math.ceil(least / step);
  return Array.from(
    { length: Math.floor(most / step) - first + 1 },
    (_, index) => (first + index) * step || 0,
  );
}

// False if there is nothing to draw.
export function drawChart(svg, tool, life) {
  const found = seriesOf(tool, life);
  svg.replaceChildren();
  const { width, height } = svg.getBoundingClientRect();
  if (!found || !width) return Boolean(found); // it is drawn again once its box shows
  const { title, series, limit, limitWords, measurements = [] } = found;
  const add = (tag, className, attributes, text = "") => {
    const node = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const [name, value] of Object.entries({ class: className, ...attributes }))
      node.setAttribute(name, value);
    node.textContent = text;
  };
  const em = parseFloat(getComputedStyle(svg).fontSize);
  const [left, top, right, bottom] = [2.9 * em, 2 * em, width - 0.5 * em, height - 1.6 * em];
  const ahead = limit == null ? 0 : (tool.passes_left ?? 0);
  const lastPass = Math.max(10, tool.pass + ahead) * 1.04;
  const values = [...series.map((point) => point.high ?? point.value), ...measurements.map(([, um]) => um)];
  const [lowest, highest] = [Math.min(0, ...values) * 1.2, Math.max(10, limit ?? 0, ...values) * 1.1];
  const x = (pass) => left + (pass / lastPass) * (right - left);
  const y = (value) => bottom - ((value - lowest) / (highest - lowest)) * (bottom - top);
  const path = (list, key) => list.map((point) => `${x(point.pass)},${y(point[key])}`).join(" ");

  svg.ariaLabel = `${title}, against passes`;
  if (limit != null) add("rect", "over", { x: left, y: top, width: right - left, height: y(limit) - top });
  for (const value of ticks(lowest, highest, Math.max(2, height / (3 * em)))) {
    add("line", value ? "grid" : "axis", { x1: left, x2: right, y1: y(value), y2: y(value) });
    add("text", "end", { x: left - 0.5 * em, y: y(value) + 0.35 * em }, value);
  }
  for (const pass of ticks(0, lastPass, Math.max(2, width / (5 * em))).filter(
    (pass) => x(pass) < right - 4 * em,
  )) {
    add("text", "middle", { x: x(pass), y: height - 0.3 * em }, pass);
  }
  add("text", "title", { x: 0, y: em }, title);
  add("text", "end", { x: right, y: height - 0.3 * em }, "Pass");

  const [bounded, now] = [series.filter(({ low }) => low != null), series.at(-1)];
  if (bounded.length)
    add("polygon", "band", { points: `${path(bounded, "high")} ${path([...bounded].reverse(), "low")}` });
  if (limit != null) {
    add("line", "limit", { x1: left, x2: right, y1: y(limit), y2: y(limit) });
    add("text", "limit", { x: left + 0.5 * em, y: y(limit) + 1.2 * em }, limitWords);
  }
  if (ahead)
    add("polyline", "ahead", { points: path([now, { pass: tool.pass + ahead, value: limit }], "value") });
  add("polyline", "line", { points: path(series, "value") });
  add("circle", "now", { cx: x(now.pass), cy: y(now.value), r: 0.4 * em });
  const r = em / 2;
  for (const [pass, um] of measurements)
    add("path", "point", { d: `M${x(pass)} ${y(um) - r}l${r} ${r} -${r} ${r} -${r} -${r}z` });
  return true;
}
