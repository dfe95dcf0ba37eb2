// Elements are built from text, never from markup, so that users' text stays text.

const data = (id) => JSON.parse(document.getElementById(id).textContent);
const { looks, forms, labels, gridAxis, counts } = data("words");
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

const chip = (status, text) => html("span", { class: `chip ${status}` }, sign(status), text);

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) groups.get(key(item))?.push(item) ?? groups.set(key(item), [item]);
  return [...groups];
}

function setHidden(element, hidden) {
  if (element.hidden !== hidden) element.hidden = hidden;
}

function amount(value, isCount) {
  const power = isCount ? 0 : Math.min(4, Math.max(0, Math.floor(Math.log2(value / 999.5) / 10) + 1));
  const number = Number((value / 1024 ** power).toPrecision(3)).toLocaleString("en");
  return isCount ? number : `${number} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

const figureText = (figure) => (figure ? `${amount(figure[1], counts.includes(figure[0]))} ${figure[0]}` : "clean");

// The page's address with some values changed; an empty one is removed.
function address(values) {
  const url = new URL(location);
  url.hash = "";
  for (const [name, value] of Object.entries(values)) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  return url.search || "?";
}

const remember = (values) => history.replaceState(null, "", address(values).replace(/^\?$/, location.pathname));
