// One scenario in all the cells of its library: the blame, the graphs and the commands.

// What can be drawn: of a result now, and of the same cell in a run of the history.
const QUANTITIES = {
  "Growth per step": [
    ({ findings, status }) => (findings ? [findings[0].meter, findings[0].per_step] : status === "clean" ? null : undefined),
    (run, cell, { scenario, findings }) => {
      const rates = ratesIn(run, cell, scenario);
      return rates && (rates.find(([meter]) => meter === findings?.[0].meter) ?? rates[0] ?? null);
    }],
  ...Object.fromEntries(["card", "host"].map((room) => [`Peak on the ${room}`, [
    (entry) => entry.needs?.[room],
    (run, cell, { scenario, needs }) => {
      const peak = own(own(own(run.peaks, cell), scenario), needs?.[room]?.[0]);
      return peak && [needs[room][0], peak];
    }]])),
};

function graphsOf(library, found) {
  const across = groupBy(data("series").filter(([title]) => title === library), ([, axis]) => axis);
  const days = pastRuns.map((run) => run.date.slice(5, 10));
  const dates = new Set(days).size === days.length ? days : pastRuns.map((run) => run.date.slice(5, 16));
  return Object.entries(QUANTITIES).flatMap(([title, [now, then]]) => [
    ...across.map(([axis, lines]) => {
      const longest = lines.toSorted((a, b) => b[3].length - a[3].length);
      const ticks = [...new Set(longest.flatMap(([, , , line]) => line.map(([value]) => value)))]
        .sort(new Intl.Collator("en", { numeric: true }).compare);
      return graph(`${title}, by ${axis}`, ticks, lines.map(([, , name, line]) =>
        [name, line.map(([value, index]) => [ticks.indexOf(value), found.has(index) ? now(found.get(index)) : undefined])]));
    }),
    graph(`${title}, over time`, dates, [...found].map(([index, entry]) => {
      const { name, heading } = columns[index];
      return [heading, pastRuns.map((run, place) => [place, then(run, own(historyKeys, name) ?? name, entry)])];
    })),
  ]).filter(Boolean);
}

// Returns a sentence if there is no such scenario.
function openScenario(library, scenario) {
  const found = new Map(columnsWhere((column) => column.library === library)
    .map((index) => [index, entryIn(index, scenario)]).filter(([, entry]) => entry?.scenario === scenario));
  if (!found.size) return library ? `There is no scenario “${scenario}” in “${library}”.` : "An address needs a library beside a leak.";
  const leak = data("leaks").find((each) => each.library === library && each.scenario === scenario);
  const links = groupBy([...found.values()].filter((entry) => entry.link), (entry) => entry.link);
  const list = html("ul", { class: "cells" }, [...found].map(([index, entry]) =>
    html("li", {}, entryChip(entry),
      html("span", {},
        html("a", { href: address({ leak: "", cell: columns[index].name, scenario }) }, columns[index].heading),
        html("span", { class: "quiet" }, " ", [entry.findings?.[0].text, entry.quick && "quick"].filter(Boolean).join(", "))))));
  openDialog(scenario, library,
    leak && html("p", {}, html("strong", {}, leak.sentences[0]), " ", leak.sentences.slice(1).join(" ")),
    links.map(([, [entry]]) => linkOf(entry)),
    html("div", { class: "charts" }, graphsOf(library, found)),
    commandList(leak?.commands),
    folded(`In ${counted(found.size, "cell")}`, found.size <= 16, list));
}
