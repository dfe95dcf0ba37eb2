// Which versions fit the card and the host that the reader has.

const sizes = document.getElementById("sizes");

function showFits() {
  const isOver = (cell) => [...sizes.elements].some(({ name, value }) => value && cell.dataset[name] > value * 2 ** 30);
  const cells = [...document.querySelectorAll("#peaks tr:not([hidden]) td[data-columns]")];
  for (const cell of cells) {
    cell.classList.toggle("over", isOver(cell));
    cell.querySelector("b").textContent = isOver(cell) ? "✗ too large" : cell.dataset.leaks ? "fits at first" : cell.dataset.unsure ? "fits so far" : "✓ fits";
  }
  const row = (cell) => cell.parentElement.dataset;
  document.getElementById("fits").replaceChildren(...groupBy(cells, (cell) => row(cell).library).map(([library, own]) => {
    const answers = groupBy(groupBy(own, (cell) => row(cell).version), ([, squares]) => {
      if (squares.some(isOver)) return squares.every(isOver) ? "Too large" : "Too large on some back ends";
      if (squares.some((cell) => cell.dataset.leaks)) return "Fits at first, but leaks";
      return squares.some((cell) => cell.dataset.unsure) ? "Fits as far as measured" : "Fits";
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
