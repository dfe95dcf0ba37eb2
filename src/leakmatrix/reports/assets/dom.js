// Elements are built from text, never from markup, so that users' text stays text.

const data = (id) => JSON.parse(document.getElementById(id).textContent);
const looks = data("looks");
const columns = data("columns");

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const sign = (status) => html("span", { "aria-hidden": true }, looks[status][0] + " ");
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

// Put values in the page's address; an empty one is removed.
function remember(values) {
  const url = new URL(location);
  for (const [name, value] of Object.entries(values)) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  history.replaceState(null, "", url);
}
