// For the chosen back end: which versions are clean, which leak, which were not measured.

const icdAxis = Object.keys(forms).find((axis) => forms[axis] === "pinned");
const isWhere = (axis) => ["pinned", "series"].includes(forms[axis]);

const mixed = columns.some((column) => column.measured && !column.recorded);

const goesBy = (column, axis, value) =>
  column.values[axis] === value || column.spellings[axis]?.includes(value.toLowerCase());

function chosen(column, choice) {
  // A CPU's ICD is the same on every driver, but answers for one only if that ICD was asked for.
  const anyWillDo = (axis) => forms[axis] === "series" && !column.values[axis] && column.anyCard && choice[icdAxis];
  return Object.entries(choice).every(([axis, value]) => !value || goesBy(column, axis, value) || anyWillDo(axis));
}

function showAnswer(choice) {
  const what = Object.fromEntries(Object.entries(choice).filter(([axis]) => !isWhere(axis)));
  const asked = Object.values(choice).some(Boolean);
  const libraries = groupBy(columns.filter((column) => asked && column.library && chosen(column, what)), (column) => column.library);
  document.getElementById("answer").replaceChildren(...libraries.map(([library, all]) =>
    html("ul", { "aria-label": library }, groupBy(all, (column) => column.version).map(([version, cells]) =>
      versionAnswer(libraries.length > 1 || !version ? `${library} ${version}` : version, cells, choice)))));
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
    aside(mixed && measured.some((cell) => cell.recorded) && (measured.every((cell) => cell.recorded) ? "recorded" : "partly recorded"),
      ...leaks.length ? [] : caveatsOf(measured)),
    leaks.length && html("small", {}, names.join(", ")),
    measuredOn(measured, choice),
    status !== "clean" && cleanElsewhere(all));
}

// `590` also takes in 590@580, and an ICD's name its every pin. The answer holds only for those.
function measuredOn(cells, choice) {
  const found = Object.keys(choice).filter((axis) => choice[axis] && isWhere(axis)).flatMap((axis) => {
    const values = [...new Set(cells.map((cell) => cell.values[axis]).filter(Boolean))];
    return values.some((value) => value !== choice[axis] && value.includes("@")) ? values : [];
  });
  return found.length && html("small", {}, `measured on ${found.join(", ")}`);
}

// The ICDs on which every cell of a version is clean, with the drivers that this is known of.
function cleanElsewhere(cells) {
  const safe = groupBy(cells, (cell) => cell.where)
    .filter(([where, same]) => where && same.every((cell) => cell.measured && !cell.gaps && !cell.leaks.length))
    .map(([where, same]) => {
      const drivers = [...new Set(same.map((cell) => cell.values.driver).filter(Boolean))];
      return where + aside(drivers.length && `${labels.driver} ${drivers.join(", ")}`,
        mixed && same.some((cell) => cell.recorded) && "recorded", ...caveatsOf(same));
    });
  return safe.length && html("small", {}, `clean ${safe.join(", ")}`);
}

const caveatsOf = (cells) => new Set(cells.flatMap((cell) => cell.caveats));
const aside = (...remarks) => (remarks.some(Boolean) ? ` (${remarks.filter(Boolean).join("; ")})` : "");
