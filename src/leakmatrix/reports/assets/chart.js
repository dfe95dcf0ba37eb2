// One meter's readings by step or by time, with the fitted line; and a figure across cells or runs.

const [LEFT, RIGHT, TOP, BOTTOM] = [58, 392, 12, 132];
const label = (text, x, y, anchor) => svg("text", { x, y, "text-anchor": anchor }, text);
const rule = (y, text) => [svg("path", { class: "axis", d: `M${LEFT} ${y}H${RIGHT}` }), label(text, LEFT - 6, y + 4, "end")];

function duration(seconds) {
  const [size, unit] = [[86400, "days"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Number((seconds / size).toPrecision(3))} ${unit}`;
}

// A watched program's curve has seconds, and shows sizes. A scenario's shows growth from its start.
function chart({ meter, steps, values, line, seconds, process, base, limit }, leaks) {
  const along = seconds.length ? seconds : steps;
  const said = (at) => (seconds.length ? duration(at) : `step ${Math.round(at).toLocaleString("en")}`);
  const size = (value) => `${value + base < 0 ? "−" : ""}${amount(Math.abs(value + base), counts.includes(meter))}`;
  const [first, last] = [along[0], along.at(-1)];
  const most = Math.max(0, ...values);
  const isNear = limit && limit < 3 * (most + base);
  const low = Math.min(leaks && !isNear ? 0 : -base, ...values); // a small leak would not show from zero
  const high = Math.max(most, isNear ? limit - base : low + 1);
  const x = (at) => LEFT + ((at - first) / (last - first || 1)) * (RIGHT - LEFT);
  const y = (value) => BOTTOM - ((value - low) / (high - low)) * (BOTTOM - TOP);
  const summary = `${meter}: from ${size(values[0])} at ${said(first)} to ${size(values.at(-1))} at ${said(last)}`;
  return html("figure", { class: leaks ? "grows" : "" },
    html("figcaption", {}, meter, leaks && ": leak",
      html("span", { class: "quiet" }, process && ` in ${process}`, limit && `; runs out at ${size(limit - base)}`)),
    svg("svg", { viewBox: "0 0 400 154", role: "img", "aria-label": summary },
      [low, (low + high) / 2, high].map((value) => rule(y(value), size(value))),
      isNear && svg("path", { class: "limit", d: `M${LEFT} ${y(limit - base)}H${RIGHT}` }),
      svg("polyline", { class: "readings", points: along.map((at, index) => `${x(at)},${y(values[index])}`).join(" ") }),
      line && svg("line", { class: "fit", x1: x(line[0]), y1: y(line[1]), x2: x(line[2]), y2: y(line[3]) }),
      ["start", "middle", "end"].map((anchor, n) => label(said(first + (n * (last - first)) / 2), LEFT + (n * (RIGHT - LEFT)) / 2, BOTTOM + 16, anchor))));
}

const MAX_LINES = 6;

// Each line is a name and its points: a tick's index, and a meter with its figure, or null for clean.
// The scale is logarithmic, since one leak differs a thousandfold between back ends.
function graph(title, ticks, all) {
  const figures = (points) => points.map(([, figure]) => figure).filter(Boolean);
  const isCount = all.every(([, points]) => figures(points).every(([meter]) => counts.includes(meter)));
  const fits = ([, figure]) => figure === null || (figure?.[1] > 0 && counts.includes(figure[0]) === isCount);
  const largest = ([, points]) => Math.max(0, ...figures(points).map((figure) => figure[1]));
  const every = all.map(([name, points]) => [name, points.filter(fits).sort((a, b) => a[0] - b[0])])
    .filter(([, points]) => points.length > 1);
  const lines = every.sort((a, b) => largest(b) - largest(a)).slice(0, MAX_LINES);
  const powers = lines.flatMap(([, points]) => figures(points).map((figure) => Math.log2(figure[1])));
  if (!powers.length) return null;
  const stride = Math.max(1, Math.ceil((Math.max(...powers) - Math.min(...powers)) / 3));
  const low = Math.floor(Math.min(...powers));
  const levels = Math.max(1, Math.ceil((Math.max(...powers) - low) / stride));
  const hasClean = lines.some(([, points]) => points.some(([, figure]) => !figure));
  const bottom = BOTTOM - 24 * hasClean;
  const x = (index) => LEFT + ((index + 0.5) / ticks.length) * (RIGHT - LEFT);
  const height = (power) => bottom - ((power - low) / (levels * stride)) * (bottom - TOP);
  const y = (figure) => (figure ? height(Math.log2(figure[1])) : BOTTOM);
  const named = Math.ceil((ticks.length * (2 + Math.min(22, Math.max(...ticks.map((tick) => tick.length))))) / 130);
  const said = (name, [index, figure]) => `${[name, ticks[index]].filter(Boolean).join(", ")}: ${figureText(figure)}`;
  return html("figure", { class: "rates" },
    html("figcaption", {}, title),
    svg("svg", { viewBox: "0 0 400 168", role: "img", "aria-label": lines.flatMap(([name, points]) => points.map((point) => said(name, point))).slice(0, 40).join("; ") },
      Array.from({ length: levels + 1 }, (_, n) => rule(height(low + n * stride), amount(2 ** (low + n * stride), isCount))),
      hasClean && rule(BOTTOM, "clean"),
      ticks.filter((_, index) => (ticks.length - 1 - index) % named === 0) // on two levels, so that more fit
        .map((tick, n) => label(tick.slice(0, 22), x(ticks.indexOf(tick)), BOTTOM + 18 + 12 * (n % 2) * (ticks.length > 3), "middle")),
      // Each line is moved a little to the side, so that lines which coincide can all be seen.
      lines.map(([name, points], n) => svg("g", { class: `line-${n}`, transform: `translate(${(n - (lines.length - 1) / 2) * 5})` },
        svg("polyline", { points: points.map(([index, figure]) => `${x(index)},${y(figure)}`).join(" ") }),
        points.map((point) => svg("circle", { cx: x(point[0]), cy: y(point[1]), r: ticks.length > 20 ? 2 : 3.5 },
          svg("title", {}, said(name, point))))))),
    html("ul", { class: "legend" },
      lines.map(([name], n) => name && html("li", { class: `line-${n}` }, name)),
      every.length > lines.length && html("li", { class: "quiet" }, `and ${every.length - lines.length} that are no higher`)));
}
