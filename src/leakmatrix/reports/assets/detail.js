// The dialog that opens on a cell. A column's data is parsed only when it is asked for.

const dialog = document.getElementById("detail");
const program = document.getElementById("program"); // a watched program's page is one result's detail
dialog.addEventListener("close", () => dialog.open || remember({ cell: "", scenario: "", leak: "" }));
dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());

function openDialog(title, subtitle, ...body) {
  const close = html("button", { type: "button" }, "Close");
  close.addEventListener("click", () => dialog.close());
  dialog.replaceChildren(html("div", {},
    html("div", { class: "between" },
      html("div", {}, html("h2", { id: "detail-title" }, title), html("p", { class: "quiet" }, subtitle)),
      close),
    body));
  if (!dialog.open) dialog.showModal();
  close.focus();
  dialog.scrollTop = 0;
}

const parsed = new Map();
const columnData = (index) => parsed.get(index) ?? parsed.set(index, data(`column-${index}`)).get(index);

function entryIn(index, scenario) {
  const named = (name) => columnData(index).entries.find((entry) => entry.scenario === name);
  return named(scenario) ?? named("(cell)");
}

const columnsWhere = (wanted) => [...columns.keys()].filter((index) => wanted(columns[index]));

// A column's name adds its card to the cell's id. An id that several columns share opens the
// gravest result. Returns a sentence if there is no such result.
function openCell(cell, scenario) {
  const named = columnsWhere((column) => column.name === cell);
  const found = named.length ? named : columnsWhere((column) => column.id.toLowerCase() === cell?.toLowerCase());
  if (cell && !found.length) return `No cell has the id “${cell}”.`;
  const place = (index) => Object.keys(looks).indexOf(entryIn(index, scenario).status);
  const [gravest] = found.filter((index) => entryIn(index, scenario)).sort((a, b) => place(a) - place(b));
  if (gravest !== undefined) return openDetail(gravest, scenario ?? "(cell)");
  return cell && scenario ? `“${cell}” has no scenario “${scenario}”.` : "An address needs both a cell and a scenario.";
}

function openDetail(index, scenario) {
  if (!entryIn(index, scenario)) return;
  const { library, name } = columns[index];
  openDialog(scenario, name,
    library && html("p", {}, html("a", { href: `?${new URLSearchParams({ [gridAxis]: library, leak: scenario })}` }, "This scenario in every cell")),
    detailOf(index, scenario));
  remember({ cell: name, scenario, leak: "" });
}

function detailOf(index, scenario) {
  const { runs, entries } = columnData(index);
  const entry = entryIn(index, scenario);
  const run = runs[entry.run];
  const controls = entries.filter((other) => other.control_of === entry.scenario);
  return [
    verdictOf(entry, run),
    titled("Other runs of this cell", otherRuns(index, scenario)),
    titled(program ? "Timeline" : "Growth", entry.curves && growth(entry)),
    titled("Peaks", entry.peaks && html("ul", {}, entry.peaks.map((peak) => html("li", {}, peak)))),
    titled("Controls", controls.length && facts(controls.map(controlFact))),
    commandList(entry.commands ?? (run.command && { rerun: run.command })),
    titled("Where it ran", run.facts && facts(Object.entries(run.facts))),
    run.packages && folded(`Packages (${run.packages.length})`, false,
      html("ul", { class: "packages" }, run.packages.map((name) => html("li", {}, name)))),
    entry.log && folded("Log", ["error", "failed"].includes(entry.status), html("pre", {}, entry.log)),
  ];
}

function otherRuns(index, scenario) {
  const others = columnsWhere((column) => column.library && column.id === columns[index].id)
    .filter((other) => other !== index && entryIn(other, scenario));
  return others.length && html("ul", { class: "cells" }, others.map((other) =>
    html("li", {}, entryChip(entryIn(other, scenario)),
      html("a", { href: address({ cell: columns[other].name, scenario }) }, columns[other].name))));
}

const entryChip = ({ control_of: controlOf, status, word }) =>
  (controlOf ? html("span", { class: "chip control" }, "control: ", word) : chip(status, program && status === "leak" ? "leak" : word));

function verdictOf(entry, run) {
  const timed = entry.curves?.[0].seconds.length && !entry.loop;
  const say = (...words) => html("p", {}, words);
  return [
    say(entryChip(entry),
      entry.steps && !timed && ` after ${counted(entry.steps, "step")}`,
      entry.seconds && ` in ${duration(entry.seconds)}`,
      entry.loop && ["; a step is a round of the loop at ", html("code", {}, entry.loop)]),
    entry.findings?.map(({ text, meter, per_second: perSecond, process, holder, stack }, place) => html("div", { class: "finding" },
      say(html("strong", {}, text), !place && !program && entry.fills && `, which ${entry.fills}`),
      (process || holder || stack) && facts([
        ["Per second", perSecond && !timed && amount(perSecond, counts.includes(meter))],
        ["Process", process],
        ["Held by", holder && html("code", {}, holder)],
        ["Added to at", stack?.map((line) => html("div", {}, html("code", {}, line)))],
      ].filter(([, value]) => value)))),
    entry.reason && say(entry.reason),
    entry.exceeded && say("Known, but over its limit: ", entry.exceeded),
    entry.unchecked && say("Known, but ", entry.unchecked, "."),
    entry.stopped && say("Listed as a known leak, and has stopped leaking here."),
    entry.status === "clean" && entry.reach && say("The smallest leak per ", timed ? "second" : "step", " that would have shown: ", Object.entries(entry.reach).filter(([, size]) => size).map(figureText).join(", "), "."),
    entry.unseen && say("No meter could see: ", reasons(entry.unseen)),
    entry.notes?.map((note) => say(note)),
    entry.quick && say("From a quick run, which can miss a small or late leak."),
    entry.blind && say("Blind meters: ", reasons(entry.blind)),
    entry.model && say("A model: it imitates the library's mechanism, and does not call the library."),
    run.recorded && say("A recorded result, not measured by this run."),
    entry.link && linkOf(entry),
  ];
}

const linkOf = ({ link, url }) => html("p", {}, url ? html("a", { href: url }, link) : link);
const reasons = (why) => Object.entries(why).map(([name, reason]) => `${name} (${reason})`).join("; ");
const titled = (title, body) => body && [html(program ? "h2" : "h3", {}, title), body];
const folded = (title, open, body) => html("details", open ? { open: "" } : {}, html("summary", {}, title), body);
const facts = (pairs) => html("dl", { class: "facts" }, pairs.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]));

function controlFact({ label, word, findings, reason }) {
  const why = findings?.[0].text ?? reason;
  return [label, [html("strong", {}, word), why && `: ${why}`]];
}

function growth({ curves, findings = [] }) {
  const isOf = (curve) => ({ meter, process }) => meter === curve.meter && (!process || !curve.process || process === curve.process);
  const rank = (curve) => [...findings, curve].findIndex(isOf(curve)); // the leaks come first
  const moving = curves.filter((curve) => curve.values.some(Boolean)).sort((a, b) => rank(a) - rank(b));
  const flat = [...new Set(curves.filter((curve) => !moving.some(({ meter }) => meter === curve.meter)).map((curve) => curve.meter))];
  return [
    html("div", { class: "charts" }, moving.map((curve) => chart(curve, rank(curve) < findings.length))),
    html("p", { class: "quiet" },
      moving.some((curve) => curve.line) && "The dashed line is the fit. ",
      flat.length && `Did not move: ${flat.join(", ")}.`),
  ];
}

const commandList = (commands) => titled("Commands", commands && Object.keys(commands).length
  && facts(Object.entries(commands).map(([what, command]) => [what, copyable(command)])));

function copyable(text) {
  const button = navigator.clipboard && html("button", { type: "button" }, "Copy");
  button?.addEventListener("click", async () => {
    await navigator.clipboard.writeText(text);
    button.textContent = "Copied";
  });
  return html("div", { class: "between" }, html("pre", {}, text), button);
}
