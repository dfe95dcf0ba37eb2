// One leak in all the cells of its library: the blame, the graphs and the commands.

const leakData = (library, scenario) => [...document.querySelectorAll("script[data-leak]")]
  .find(({ dataset }) => dataset.library === library && dataset.leak === scenario);

// Returns a sentence if there is no such leak.
function openLeak(library, scenario) {
  const found = leakData(library, scenario);
  if (!found) return library ? `There is no leak “${scenario}” in “${library}”.` : "An address needs a library beside a leak.";
  const { sentences, links, commands, cells, graphs } = JSON.parse(found.textContent);
  const figures = [
    ...graphs.map(({ title, ticks, lines }) => rateGraph(title, ticks, Object.entries(lines))),
    overTime(cells.map(([index, heading]) => [columns[index].name, heading]), scenario),
  ].filter(Boolean);
  const list = html("ul", { class: "cells" }, cells.map(([index, heading, status, word, details]) =>
    html("li", {}, chip(status, word),
      html("span", {},
        html("a", { href: address({ leak: "", cell: columns[index].name, scenario }) }, heading),
        html("span", { class: "quiet" }, ` ${details.join(", ")}`)))));
  openDialog(scenario, library,
    html("p", {}, html("strong", {}, sentences[0]), " ", sentences.slice(1).join(" ")),
    links.map(([text, url]) => html("p", {}, url ? html("a", { href: url }, text) : text)),
    figures.length && html("div", { class: "charts large" }, figures),
    commandList(commands),
    folded(`In ${counted(cells.length, "cell")}`, cells.length <= 16, list));
}
