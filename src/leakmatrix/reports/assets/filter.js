// Hide the columns and rows that the filters leave out.

const SHOWN = {
  leaks: ["leak", "known", "failed"],
  new: ["leak", "failed"],
  undecided: ["error", "missing", "inconclusive", "known-inconclusive"],
};

const isWhere = (axis) => ["pinned", "series"].includes(forms[axis]);
const goesBy = (column, axis, value) =>
  column.values[axis] === value || column.spellings[axis]?.includes(value.toLowerCase());

const chosen = (column, choice) => Object.entries(choice).every(([axis, value]) => !value || goesBy(column, axis, value));

// A version keeps its whole row, with the chosen back ends outlined, so that the others can be weighed.
function filterVersions(section, choice, rows) {
  const what = Object.fromEntries(Object.entries(choice).filter(([axis]) => !isWhere(axis)));
  const where = Object.keys(choice).some((axis) => choice[axis] && isWhere(axis));
  const holds = (cell, wanted) => cell.dataset.columns.split(" ").some((index) => chosen(columns[index], wanted));
  for (const row of section.querySelectorAll("tbody tr")) {
    const squares = [...row.querySelectorAll("[data-columns]")];
    setHidden(row, Object.values(what).some(Boolean) && !squares.some((cell) => holds(cell, what)));
    for (const cell of squares) cell.classList.toggle("chosen", where && holds(cell, choice));
  }
  for (const table of section.querySelectorAll("table")) {
    const lines = [...table.querySelectorAll("tr[data-library]")];
    const visible = [...lines[0].cells].slice(1).map((_, n) => lines.some((row) => !row.hidden && row.cells[n + 1].className));
    filterHeader(table, visible);
    for (const row of lines) visible.forEach((shown, n) => setHidden(row.cells[n + 1], !shown));
    setHidden(table.parentElement, !visible.includes(true));
  }
  setHidden(section, Boolean(rows.q || rows.show) || !section.querySelector("tbody tr:not([hidden])"));
}

function filterHeader(table, visible) {
  table.style.setProperty("--columns", visible.filter(Boolean).length);
  for (const row of table.tHead.rows) {
    let start = 0;
    for (const cell of [...row.cells].slice(1)) {
      const width = Number((cell.dataset.width ??= cell.colSpan));
      const left = visible.slice(start, (start += width)).filter(Boolean).length;
      setHidden(cell, !left);
      if (left && cell.colSpan !== left) cell.colSpan = left;
    }
  }
}

// Returns the columns and the scenarios that stay.
function filterTable(table, choice, { q, show }) {
  const first = Number(table.dataset.first);
  const own = columns.slice(first, first + table.tBodies[0].rows[0].cells.length - 1);
  const visible = own.map((column) => chosen(column, choice));
  const scenarios = [];
  if (visible.includes(true)) {
    const moved = (table.dataset.visible ?? own.map(() => true).join()) !== visible.join();
    table.dataset.visible = visible.join();
    filterHeader(table, visible);
    let keep = true; // a control stays with its scenario
    let rolledUp = false;
    for (const row of table.tBodies[0].rows) {
      if (moved) visible.forEach((shown, index) => setHidden(row.cells[index + 1], !shown));
      if (row.className === "roll") { // a search shows the rows that it finds, wherever they are
        rolledUp = !q && !show && row.cells[0].firstChild.ariaExpanded !== "true";
        setHidden(row, Boolean(q || show));
        continue;
      }
      if (row.className !== "under") {
        const wanted = (shown, index) => shown && (SHOWN[show] ?? [show]).includes(row.cells[index + 1].classList[0]);
        keep = row.dataset.scenario.toLowerCase().includes(q.trim().toLowerCase())
          && (!show || visible.some(wanted));
        if (keep) scenarios.push(row.dataset.scenario);
      }
      setHidden(row, !keep || rolledUp);
    }
  }
  setHidden(table.parentElement, !scenarios.length);
  return { cells: scenarios.length && visible.filter(Boolean).length, scenarios };
}

function filterPage(choice, rows) {
  for (const section of document.querySelectorAll(".versions")) filterVersions(section, choice, rows);
  let [cellCount, scenarioCount] = [0, 0];
  for (const section of document.querySelectorAll(".grid")) {
    const kept = [...section.querySelectorAll("table")].map((table) => filterTable(table, choice, rows));
    const scenarios = new Set(kept.flatMap((table) => table.scenarios));
    for (const item of section.querySelectorAll(".blame li")) {
      setHidden(item, !scenarios.has(item.dataset.scenario));
    }
    setHidden(section, !scenarios.size);
    if (rows.q || rows.show) section.querySelector("details")?.setAttribute("open", "");
    cellCount += kept.reduce((sum, table) => sum + table.cells, 0);
    scenarioCount += scenarios.size;
  }
  for (const list of document.querySelectorAll(".notes")) {
    const items = [...list.querySelectorAll("[data-libraries]")];
    for (const item of items) {
      const libraries = JSON.parse(item.dataset.libraries);
      setHidden(item, Boolean(choice[gridAxis] && libraries.length) && !libraries.includes(choice[gridAxis]));
    }
    setHidden(list.parentElement, items.every((item) => item.hidden));
  }
  document.getElementById("shown").textContent = cellCount
    ? `${counted(scenarioCount, "scenario")} in ${counted(cellCount, "cell")}.`
    : "No result matches.";
}
