// Wire the form, the address and the tables together.

const form = document.getElementById("filters");
const { title } = document;
const fields = [...form?.elements ?? []];

function update() {
  const { q, show, ...choice } = Object.fromEntries(fields.map((field) => [field.name, field.value]));
  const filtered = fields.some((field) => field.value);
  narrowChoices(choice[gridAxis]);
  filterPage(choice, { q, show });
  if (sizes) showFits();
  for (const part of document.querySelectorAll(".front")) setHidden(part, filtered);
  setHidden(document.getElementById("state"), !filtered);
  for (const link of document.querySelectorAll("[data-show]")) {
    const active = link.dataset.show === show;
    link.ariaCurrent = String(active);
    link.setAttribute("href", active ? "?" : `?show=${link.dataset.show}`);
  }
  for (const table of tables.filter((table) => !table.parentElement.hidden)) {
    makeTabStop(table, rowsOf(table)[0]?.querySelector("td[class]:not([hidden])"));
  }
}

// Versions, dependencies and variants belong to one library, so they are offered once it is chosen.
function narrowChoices(library) {
  for (const field of fields.filter(({ name }) => name !== gridAxis && forms[name])) {
    const cells = columns.filter((column) => column.library && (isWhere(field.name) || column.library === library));
    const values = new Set(cells.map((column) => column.values[field.name]));
    for (const option of field.options) setHidden(option, Boolean(option.value) && !values.has(option.value));
    setHidden(field.parentElement, values.size < 2 && !field.value);
  }
}

// Each step returns a sentence for whatever part of the address it could not follow.
function followAddress() {
  const asked = new URLSearchParams(location.search);
  const unmatched = [...strayNames(asked), ...fields.map((field) => fillField(field, asked.get(field.name) ?? ""))];
  update();
  const library = form.elements[gridAxis].value;
  document.title = [asked.get("leak"), library, title].filter(Boolean).join(" · ");
  unmatched.push(chooseRuns(asked), chooseDialog(asked, library));
  showUnmatched(unmatched.filter(Boolean));
}

function strayNames(asked) {
  const names = [...fields.map((field) => field.name), "leak", "cell", "scenario", "from", "to"];
  return [...new Set(asked.keys())].map((name) => (names.includes(name)
    ? asked.getAll(name).length > 1 && `Only the first “${name}” of the address is used.`
    : `“${name}” is no filter, and is ignored. An address takes ${names.join(", ")}.`));
}

function fillField(field, value) {
  const offered = [...field.options ?? []].map((option) => option.value);
  const same = offered.includes(value) ? value : offered.find((each) => each.toLowerCase() === value.toLowerCase());
  // An address may name a driver that this run lacks: the answer is then "not measured".
  if (field.options && same === undefined) field.add(new Option(value, value));
  field.value = same ?? value;
  if (!value || !forms[field.name] || columns.some((column) => goesBy(column, field.name, field.value))) return null;
  const hint = /^[=!~]|[<>*]/.test(value) ? " An address takes no range or wildcard." : "";
  return `No cell has the ${labels[field.name]} “${value}”.${hint}`;
}

function chooseDialog(asked, library) {
  const [leak, cell, scenario] = ["leak", "cell", "scenario"].map((name) => asked.get(name));
  const fault = leak ? openScenario(library, leak) : (cell || scenario) && openCell(cell, scenario);
  if (fault || !(leak || cell)) dialog.close();
  return fault;
}

function showUnmatched(sentences) {
  const box = document.getElementById("unmatched");
  box.replaceChildren(...sentences.map((sentence) => html("p", {}, sentence)));
  setHidden(box, !sentences.length);
}

for (const heading of document.querySelectorAll(".roll th")) {
  const button = html("button", { type: "button", tabindex: -1, "aria-expanded": false }, [...heading.childNodes]);
  button.addEventListener("click", () => {
    button.ariaExpanded = String(button.ariaExpanded !== "true");
    update();
  });
  heading.append(button);
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='?']");
  if (!link || program || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const opensDialog = ["leak", "cell"].some((name) => new URLSearchParams(link.search).has(name));
  history.pushState(null, "", link.search || location.pathname);
  followAddress();
  if (!opensDialog) scrollTo(0, 0);
});

function start() {
  for (const field of fields.filter(({ name }) => forms[name])) {
    const values = new Set(columns.map((column) => column.library && column.values[field.name]).filter(Boolean));
    for (const value of [...values].sort(new Intl.Collator("en", { numeric: true }).compare)) {
      field.add(new Option(forms[field.name] === "pinned" && value === "none" ? "none (CPU or CUDA)" : value, value));
    }
  }
  addEventListener("popstate", followAddress);
  form.addEventListener("input", () => {
    remember(Object.fromEntries(fields.map((field) => [field.name, field.value])));
    showUnmatched([]);
    update();
  });
  form.hidden = false;
  document.querySelector("aside details").open = matchMedia("(min-width: 40rem)").matches;
  // The fragment is for a reader without JavaScript: with it, the library is all that shows.
  if (location.search && location.hash.startsWith("#library-")) remember({});
  followAddress();
}

document.addEventListener("submit", (event) => event.preventDefault());
if (program) fill(program, {}, detailOf(0, columnData(0).entries[0].scenario));
else start();
