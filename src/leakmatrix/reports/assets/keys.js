// The tables under the mouse and the keyboard. Each is one tab stop, and the arrow keys move in it.

const tables = [...document.querySelectorAll("table")];
const rowsOf = (table) => [...table.tBodies[0].rows].filter((row) => !row.hidden && row.className !== "apart");
const cellsOf = (row) => [...row.cells].filter((cell) => !cell.hidden);
const columnOf = (table, cell) => Number(table.dataset.first) + cell.cellIndex - 1;

function makeTabStop(table, cell) {
  if (table.tabStop !== cell) table.tabStop?.removeAttribute("tabindex");
  table.tabStop = cell;
  cell?.setAttribute("tabindex", 0);
}

function activate(table, cell) {
  makeTabStop(table, cell);
  cell.focus();
  const row = cell.parentElement;
  const inner = (row.className === "roll" ? row : cell).querySelector("a, button");
  if (inner) inner.click();
  else if (cell.className) openDetail(columnOf(table, cell), row.dataset.scenario);
}

function neighbour(table, cell, key) {
  const [rows, cells] = [rowsOf(table).filter((row) => row.offsetHeight), cellsOf(cell.parentElement)];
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
  for (const link of table.querySelectorAll("a")) link.tabIndex = -1;
  table.addEventListener("click", ({ target }) => {
    const cell = target.closest("tbody td");
    if (cell && !target.closest("a")) activate(table, cell);
  });
  table.addEventListener("keydown", (event) => {
    if (!event.target.matches("td, th") || event.altKey || event.ctrlKey || event.metaKey) return;
    const next = neighbour(table, event.target, event.key);
    if (next) {
      makeTabStop(table, next);
      next.focus();
    } else if (["Enter", " "].includes(event.key)) activate(table, event.target);
    else return;
    event.preventDefault();
  });
}
