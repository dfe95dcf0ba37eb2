// Wire the form, the address and the tables together.

const form = document.getElementById("filters");
const { title } = document;
const fields = [...form.querySelectorAll("[name]")];

function update() {
  const { q, show, ...choice } = Object.fromEntries(fields.map((field) => [field.name, field.value]));
  const filtered = fields.some((field) => field.value);
  narrowChoices(choice[gridAxis]);
  showAnswer(choice);
  filterPage(choice, { q, show });
  for (const part of document.querySelectorAll(".front")) setHidden(part, filtered);
  setHidden(document.getElementById("state"), !filtered);
  for (const link of document.querySelectorAll("[data-show]")) {
    const active = link.dataset.show === show;
    link.ariaCurrent = String(active);
    link.setAttribute("href", active ? "?" : `?show=${link.dataset.show}`);
  }
  for (const table of tables.filter((table) => !table.parentElement.hidden)) {
    makeTabStop(table, cellsOf(showing(table.tBodies[0].rows)[0])[0]);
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

function followAddress() {
  const asked = new URLSearchParams(location.search);
  for (const field of fields) {
    const value = asked.get(field.name) ?? "";
    // An address may name a driver that this run lacks: the answer is then "not measured".
    const offered = field.options && [...field.options].some((option) => option.value === value);
    if (field.options && !offered) field.add(new Option(value, value));
    field.value = value;
  }
  update();
  document.title = [asked.get("leak"), asked.get(gridAxis), title].filter(Boolean).join(" · ");
  chooseRuns(asked);
  const linked = columns.findIndex((column) => column.name === asked.get("cell"));
  if (asked.has("leak")) openLeak(asked.get(gridAxis), asked.get("leak"));
  else if (linked >= 0) openDetail(linked, asked.get("scenario") ?? "(cell)");
  else dialog.close();
}

for (const heading of document.querySelectorAll(".roll th")) {
  const button = html("button", { type: "button", "aria-expanded": false }, [...heading.childNodes]);
  button.addEventListener("click", () => {
    button.ariaExpanded = String(button.ariaExpanded !== "true");
    update();
  });
  heading.append(button);
}

// Headings can stay in view only where the table needs no scrolling of its own.
for (const box of document.querySelectorAll(".wide")) {
  new ResizeObserver(() => box.classList.toggle("fits", box.scrollWidth <= box.clientWidth)).observe(box);
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='?']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const opensDialog = ["leak", "cell"].some((name) => new URLSearchParams(link.search).has(name));
  history.pushState(null, "", link.search || location.pathname);
  followAddress();
  if (!opensDialog) scrollTo(0, 0);
});
addEventListener("popstate", followAddress);
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", () => {
  remember(Object.fromEntries(fields.map((field) => [field.name, field.value])));
  update();
});
form.hidden = false;
form.querySelector("details").open = matchMedia("(min-width: 40rem)").matches;
// The fragment is for a reader without JavaScript: with it, the library is all that shows.
if (location.search && location.hash.startsWith("#library-")) remember({});
followAddress();
