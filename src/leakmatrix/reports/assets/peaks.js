// Which versions fit the card and the host that the reader has.

const sizes = document.getElementById("sizes");

// By what is in doubt, the gravest first: the words for a square, and for a version.
const FITS = {
  error: ["? failed", "Failed, so it may need more"],
  leak: ["fits at first", "Fits at first, but leaks"],
  inconclusive: ["fits so far", "Fits as far as measured"],
  unsure: ["fits so far", "Fits as far as measured"],
};

function fitOf(cells) {
  const doubt = Object.keys(FITS).find((each) => cells.some((cell) => cell.dataset.doubt === each));
  return FITS[doubt] ?? ["✓ fits", "Fits"];
}

function showFits() {
  const isOver = (cell) => [...sizes.elements].some(({ name, value }) => value && cell.dataset[name] > value * 2 ** 30);
  const cells = [...document.querySelectorAll("#peaks tr:not([hidden]) td[data-columns]")];
  for (const cell of cells) {
    cell.classList.toggle("over", isOver(cell));
    cell.querySelector("b").textContent = isOver(cell) ? "✗ too large" : fitOf([cell])[0];
  }
  const row = (cell) => cell.parentElement.dataset;
  document.getElementById("fits").replaceChildren(...groupBy(cells, (cell) => row(cell).library).map(([library, own]) => {
    const answers = groupBy(groupBy(own, (cell) => row(cell).version), ([, squares]) => {
      if (squares.some(isOver)) return squares.every(isOver) ? "Too large" : "Too large on some back ends";
      return fitOf(squares)[1];
    });
    const named = (versions) => [versions.length > 8 && `${versions.length - 8} more`, ...versions.slice(-8).map(([version]) => version)].filter(Boolean).join("; ");
    return html("p", {}, html("strong", {}, library, ". "),
      answers.sort(([a], [b]) => a.localeCompare(b)).map(([answer, versions]) => `${[answer, named(versions)].filter(Boolean).join(": ")}. `));
  }));
}

if (sizes) {
  sizes.hidden = false;
  sizes.addEventListener("input", showFits);
}
