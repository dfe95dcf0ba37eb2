// One meter's readings by step, with the fitted line.

function chart({ meter, steps, values, line, leaks, ticks }) {
  const [left, right, top, bottom] = [62, 272, 10, 112];
  const [first, last] = [steps[0], steps.at(-1)];
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const x = (step) => left + ((step - first) / (last - first || 1)) * (right - left);
  const y = (value) => bottom - ((value - low) / (high - low || 1)) * (bottom - top);
  const label = (text, x, y, anchor) => svg("text", { x, y, "text-anchor": anchor }, text);
  const points = steps.map((step, index) => `${x(step)},${y(values[index])}`).join(" ");
  const summary = `${meter}: between ${ticks[0]} and ${ticks[1]} over ${counted(last - first, "step")}`;
  return html("figure", { class: leaks ? "grows" : "" },
    html("figcaption", {}, meter, leaks && ": leak"),
    svg("svg", { viewBox: "0 0 280 132", role: "img", "aria-label": summary },
      svg("path", { class: "axis", d: `M${left} ${top}V${bottom}H${right}` }),
      svg("polyline", { class: "readings", points }),
      line && svg("line", { class: "fit", x1: x(line[0]), y1: y(line[1]), x2: x(line[2]), y2: y(line[3]) }),
      label(ticks[0], left - 5, bottom + 3, "end"),
      high > low && label(ticks[1], left - 5, top + 4, "end"),
      label(first.toLocaleString("en"), left, bottom + 16, "start"),
      label(`step ${last.toLocaleString("en")}`, right, bottom + 16, "end")));
}
