// Wire the form, the address and the tables together.

const form = document.getElementById("filters");
const tables = [...document.querySelectorAll(".grid table")];
const showing = (elements) => [...elements].filter((element) => !element.hidden);
const cellsOf = (row) => showing(row.cells).slice(1);

function update() {
  const { library, icd, driver, q, show } = Object.fromEntries(new FormData(form));
  remember({ library, icd, driver, q, show });
  showAnswer({ library, icd, driver });
  filterPage({ library, icd, driver }, { q, show });
  for (const table of tables.filter((table) => !table.parentElement.hidden)) {
    makeTabStop(table, cellsOf(showing(table.tBodies[0].rows)[0])[0]);
  }
}

// A table is one tab stop, and the arrow keys move within it.
function makeTabStop(table, cell) {
  if (table.tabStop !== cell) table.tabStop?.removeAttribute("tabindex");
  table.tabStop = cell;
  cell.tabIndex = 0;
}

function activate(table, cell) {
  makeTabStop(table, cell);
  cell.focus();
  if (!cell.className) return;
  openDetail(Number(table.dataset.first) + cell.cellIndex - 1, cell.parentElement.dataset.scenario);
}

function neighbour(table, cell, key) {
  const [rows, cells] = [showing(table.tBodies[0].rows), cellsOf(cell.parentElement)];
  const [down, across] = [rows.indexOf(cell.parentElement), cells.indexOf(cell)];
  return {
    ArrowLeft: cells[across - 1],
    ArrowRight: cells[across + 1],
    ArrowUp: rows[down - 1]?.cells[cell.cellIndex],
    ArrowDown: rows[down + 1]?.cells[cell.cellIndex],
    Home: cells[0],
    End: cells.at(-1),
  }[key];
}

for (const table of tables) {
  table.setAttribute("role", "grid");
  table.parentElement.removeAttribute("tabindex");
  table.addEventListener("click", ({ target }) => {
    const cell = target.closest("tbody td");
    if (cell) activate(table, cell);
  });
  table.addEventListener("keydown", (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const next = neighbour(table, event.target, event.key);
    if (next) {
      makeTabStop(table, next);
      next.focus();
    } else if (["Enter", " "].includes(event.key)) activate(table, event.target);
    else return;
    event.preventDefault();
  });
}

const asked = new URLSearchParams(location.search);
for (const field of form.querySelectorAll("[name]")) {
  const value = asked.get(field.name) ?? "";
  // An address may name a driver that this run lacks: the answer is then "not measured".
  if (field.options && field.name !== "show" && ![...field.options].some((o) => o.value === value)) {
    field.add(new Option(value, value));
  }
  field.value = value;
  if (field.selectedIndex < 0) field.value = "";
}
form.hidden = false;
form.addEventListener("input", update);
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("reset", () => setTimeout(update));
update();

const linked = columns.findIndex((column) => column.name === asked.get("cell"));
if (linked >= 0) openDetail(linked, asked.get("scenario") ?? "(cell)");
