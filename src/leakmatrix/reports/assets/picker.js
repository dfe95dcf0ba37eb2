// For a library, an ICD and a driver: which versions are clean, which leak, which were not measured.

function chosen(column, { library, icd, driver }) {
  if ((library && column.library !== library) || (icd && column.icd !== icd)) return false;
  if (!driver) return true;
  // A CPU ICD is the same on every driver, but answers for one only if that ICD was asked for.
  if (!column.driver) return Boolean(icd?.startsWith("pocl-pthreads"));
  return [column.driver, column.driverSeen].some((own) => `${own}.`.startsWith(`${driver}.`));
}

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) groups.get(item[key])?.push(item) ?? groups.set(item[key], [item]);
  return [...groups];
}

function showAnswer(choice) {
  const libraries = groupBy(columns.filter((column) => column.library), "library")
    .filter(([library]) => !choice.library || library === choice.library);
  document.getElementById("answer").replaceChildren(facts(libraries.map(([library, all]) => [
    library,
    html("ul", {}, groupBy(all, "version").map(([version, cells]) =>
      versionAnswer(version, cells, choice))),
  ])));
}

function versionAnswer(version, all, choice) {
  const cells = all.filter((cell) => chosen(cell, choice));
  const measured = cells.filter((cell) => cell.measured);
  const leaks = [...new Set(cells.flatMap((cell) => cell.leaks))];
  const answered = (cell) => (cell.measured ? !cell.gaps : measured.some(({ id }) => id === cell.id));
  let [status, word] = ["not-run", "not measured"];
  if (leaks.length) {
    const leaking = cells.filter((cell) => cell.leaks.length).length;
    status = cells.some((cell) => cell.new) ? "leak" : "known";
    word = leaking < measured.length ? `leaks in ${leaking} of ${measured.length} cells` : "leaks";
  } else if (measured.length && cells.every(answered)) [status, word] = ["clean", "clean"];
  else if (measured.length) word = "clean in part, the rest not measured";
  const names = leaks.length > 3 ? [...leaks.slice(0, 2), `${leaks.length - 2} more`] : leaks;
  return html("li", { class: status },
    sign(status), html("strong", {}, version), ` ${word}`,
    measured.some((cell) => cell.recorded) && (measured.every((cell) => cell.recorded) ? " (recorded)" : " (partly recorded)"),
    leaks.length && Object.values(choice).some(Boolean) && html("small", {}, names.join(", ")),
    status !== "clean" && cleanElsewhere(all));
}

// The ICDs on which every cell of a version is clean.
function cleanElsewhere(cells) {
  const safe = groupBy(cells, "icd")
    .filter(([icd, same]) => icd && same.every((cell) => cell.measured && !cell.gaps && !cell.leaks.length))
    .map(([icd, same]) => (same.some((cell) => cell.recorded) ? `${icd} (recorded)` : icd));
  return safe.length && html("small", {}, `clean on ${safe.join(", ")}`);
}
