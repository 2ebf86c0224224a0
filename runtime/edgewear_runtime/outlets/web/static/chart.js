// One tool's wear curve, drawn at the size of its box so that the labels keep their size.
const MARGIN = { left: 48, right: 14, top: 30, bottom: 28 };

// Round steps from zero, the last at or past `most`.
function ticks(most, count, least) {
  const power = 10 ** Math.floor(Math.log10(most / count));
  const step = Math.max(least, [1, 2, 5, 10].find((factor) => factor * power * count >= most) * power);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, index) => index * step);
}

export function drawChart(svg, tool, { points, measurements }) {
  const add = (tag, className, attributes, text = "") => {
    const node = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const [name, value] of Object.entries({ class: className, ...attributes })) node.setAttribute(name, value);
    node.textContent = text;
  };
  // A model trained without wear labels gives only the share of life used.
  const inUm = points.some(([, wear]) => wear != null) || tool.life_used == null;
  const limit = inUm ? tool.limit_um : 100;
  const measured = inUm ? measurements : [];
  const series = points
    .map(([pass, wear, low, high, used]) => (inUm ? { pass, wear, low, high } : { pass, wear: used == null ? null : used * 100 }))
    .filter(({ wear }) => wear != null);

  const { width, height } = svg.getBoundingClientRect();
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  const lastPass = Math.max(10, tool.pass + (tool.passes_left ?? 0)) * 1.04;
  const highest = Math.max(10, limit ?? 0, ...series.map((p) => p.high ?? p.wear), ...measured.map((m) => m[1])) * 1.08;
  const x = (pass) => MARGIN.left + (pass / lastPass) * (right - MARGIN.left);
  const y = (wear) => bottom - (wear / highest) * (bottom - MARGIN.top);
  const path = (list, key) => list.map((point) => `${x(point.pass)},${y(point[key])}`).join(" ");

  svg.replaceChildren();
  if (limit != null) add("rect", "over", { x: x(0), y: MARGIN.top, width: right - x(0), height: y(limit) - MARGIN.top });
  for (const wear of ticks(highest, Math.max(2, height / 50), 1).filter((wear) => wear <= highest)) {
    add("line", wear ? "grid" : "axis", { x1: x(0), x2: right, y1: y(wear), y2: y(wear) });
    add("text", "end", { x: x(0) - 8, y: y(wear) + 5 }, wear);
  }
  for (const pass of ticks(lastPass, Math.max(2, width / 80), 1).filter((pass) => x(pass) < right - 76)) {
    add("text", "middle", { x: x(pass), y: height - 6 }, pass);
  }
  add("text", "", { x: 0, y: 16 }, inUm ? "Wear, µm" : "Life used, %");
  add("text", "end", { x: right, y: height - 6 }, "Pass");

  const bounded = series.filter(({ low }) => low != null);
  add("polygon", "band", { points: `${path(bounded, "high")} ${path([...bounded].reverse(), "low")}` });
  if (limit != null) {
    add("line", "limit", { x1: x(0), x2: right, y1: y(limit), y2: y(limit) });
    add("text", "limit", { x: x(0) + 8, y: y(limit) + 20 }, inUm ? `Limit ${Math.round(limit)} µm` : "End of life");
  }
  const now = series.at(-1);
  if (now && limit != null && tool.passes_left > 0) {
    add("polyline", "ahead", { points: path([now, { pass: tool.pass + tool.passes_left, wear: limit }], "wear") });
  }
  add("polyline", "line", { points: path(series, "wear") });
  if (now) add("circle", "now", { cx: x(now.pass), cy: y(now.wear), r: 6.5 });
  for (const [pass, wear] of measured) add("path", "point", { d: `M${x(pass)} ${y(wear) - 8}l8 8-8 8-8-8z` });
}
