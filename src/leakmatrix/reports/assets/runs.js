// The runs that the history keeps: the difference between any two.

const { runs: pastRuns, keys: historyKeys } = data("history");
const own = (object, key) => (object && Object.hasOwn(object, key) ? object[key] : undefined);
const ratesIn = (run, cell, scenario) => own(own(run.rates, cell), scenario); // none is clean

const KINDS = { new: "leak", worse: "leak", "not measured": "not-run", "another meter": "known", smaller: "known", fixed: "clean" };

function kindOfChange(before, after) {
  const isSmaller = (one, other) => one[3] < other[2]; // the intervals are model/growth.py's
  if (!before?.length) return after?.length && "new";
  if (!after?.length) return after ? "fixed" : "not measured";
  const pairs = after.map((rate) => [before.find(([meter]) => meter === rate[0]), rate]);
  if (pairs.some(([was, now]) => was && isSmaller(was, now))) return "worse";
  if (pairs.some(([was]) => !was)) return "another meter";
  return pairs.some(([was, now]) => isSmaller(now, was)) && "smaller";
}

function difference(from, to) {
  const pairs = new Set([from, to].flatMap(({ rates }) => Object.entries(rates)
    .flatMap(([cell, scenarios]) => Object.keys(scenarios).map((scenario) => JSON.stringify([cell, scenario])))));
  const said = (rates) => (rates ? rates.map((rate) => `${figureText(rate)} per step`).join(", ") || "clean" : "no leak on record");
  const changes = [...pairs].map((pair) => JSON.parse(pair)).map(([cell, scenario]) => {
    const [before, after] = [from, to].map((run) => ratesIn(run, cell, scenario));
    return { cell, scenario, kind: kindOfChange(before, after), detail: `${said(before)} → ${said(after)}` };
  });
  const items = Object.entries(KINDS).flatMap(([kind, status]) => changes.filter((change) => change.kind === kind)
    .map(({ cell, scenario, detail }) => html("li", {}, chip(status, kind),
      html("span", {}, html("code", {}, scenario), ` in ${cell} `, html("span", { class: "quiet" }, `(${detail})`)))));
  return items.length ? html("ul", { class: "changes" }, items) : html("p", {}, "No leak differs between these runs.");
}

const runChoices = ["from", "to"].map((name) => html("select", { name },
  pastRuns.map(({ date, commit }) => html("option", { value: date }, `${date.slice(0, 16)} ${commit}`))));

function showDifference() {
  const [from, to] = runChoices.map((select) => pastRuns[select.selectedIndex]);
  document.getElementById("difference").replaceChildren(difference(from, to));
  document.querySelector("#runs summary").replaceChildren(html("h2", {}, "Between two runs"));
  remember({ from: from.date, to: to.date });
}

const isDate = (text) => /^\d{4}-\d\d-\d\d( \d\d:\d\d(:\d\d)?)?$/.test(text) && !Number.isNaN(Date.parse(text.replace(" ", "T")));

// A date means the run that stood then. Of a day's several runs, `from` takes the first and `to` the last.
function runsBetween(from, to) {
  const lastBy = (date) => pastRuns.findLastIndex((run) => run.date.slice(0, date.length) <= date);
  const end = to ? lastBy(to) : pastRuns.length - 1;
  if (!from) return [end - 1, end];
  const first = pastRuns.findIndex((run) => run.date.startsWith(from));
  return [first >= 0 ? first : Math.max(0, lastBy(from)), end];
}

// Returns a sentence if the address names no two runs.
function chooseRuns(asked) {
  const select = (places) => runChoices.forEach((choice, side) => { choice.selectedIndex = places[side]; });
  select(runsBetween());
  const dates = ["from", "to"].map((name) => asked.get(name)?.replace(/(?<=\d)T/, " "));
  if (!dates.some(Boolean)) return null;
  const wrong = dates.find((date) => date && !isDate(date));
  if (wrong) return `“${wrong}” is not a date such as 2026-12-01 or 2026-12-01 18:30.`;
  if (pastRuns.length < 2) return "The history has fewer than two runs to compare.";
  const places = runsBetween(...dates);
  if (Math.min(...places) < 0 || places[0] === places[1]) {
    return `These dates name no two runs. The history goes from ${pastRuns[0].date} to ${pastRuns.at(-1).date} UTC.`;
  }
  select(places);
  Object.assign(document.getElementById("runs"), { open: true, hidden: false });
  showDifference();
  return null;
}

if (pastRuns.length > 1 && document.getElementById("runs")) {
  const fields = html("div", { class: "fields" },
    html("label", {}, "From", runChoices[0]), html("label", {}, "To", runChoices[1]));
  fields.addEventListener("input", showDifference);
  document.getElementById("difference").before(fields);
}
