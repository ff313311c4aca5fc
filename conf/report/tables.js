// The tables of numbers under the leaderboard.
const MOST_PAIRS = 500;

// A grid that has been laid out for the other formats already.
function readyGrid({ title, header, rows, notes }) {
  const cell = (own) => [own.text + own.mark, own.detail && el("span", { className: "faint" }, ` ${own.detail}`)];
  return [el("h2", {}, title), rows.length > 0 && grid("", header, rows.map((row) => row.map(cell))), notes.map((own) => note(own))];
}

function pairTable(table) {
  if (!table.pairs.length) return null;
  const p = (value) => (value < 0.001 ? "<0.001" : value.toFixed(3));
  const row = ([a, b, n, difference, low, high, alone, adjusted, claim]) => {
    const [first, second] = [table.systems[a], table.systems[b]];
    const open = () => openItems({ a: `${first.runs[0]}`, b: `${second.runs[0]}` });
    const name = el("button", { className: "link", onclick: open }, `${first.name} − ${second.name}`);
    return [name, number(difference, table), interval({ low, high }, table), n, p(alone), p(adjusted), claim];
  };
  const header = ["pair", "difference", "95% interval", "n", "p", "Holm p", table.by_people.length ? "for people" : ""];
  const parts = el("div");
  const more = el("button", { onclick: showMore }, "Show more pairs");
  function showMore() {
    const shown = parts.children.length * MOST_PAIRS;
    parts.append(grid("", header, table.pairs.slice(shown, shown + MOST_PAIRS).map(row)));
    more.hidden = shown + MOST_PAIRS >= table.pairs.length;
  }
  showMore();
  return el("details", { open: table.pairs.length <= 3 }, el("summary", {}, `Paired tests (${table.pairs.length})`), parts, more);
}

function warnings(table) {
  const runsOf = new Map();
  for (const run of table.runs) for (const warning of run.warnings) runsOf.set(warning, [...(runsOf.get(warning) ?? []), run.name]);
  const who = (names) => (names.length === table.runs.length ? "" : `${names.join("; ")}: `);
  return runsOf.size > 0 && el("ul", { className: "warnings" }, [...runsOf].map(([warning, names]) => el("li", {}, who(names), warning)));
}

function runDetails(table) {
  const cell = (value) => {
    if (value?.value != null) return `${cell(value.value)} ${value.low == null ? "" : `(${interval(value, {})})`}`;
    return Number.isInteger(value) ? `${value}` : number(value, {});
  };
  const asGrid = ([name, rows]) => {
    const header = [...new Set(Object.values(rows).flatMap(Object.keys))];
    const lines = Object.entries(rows).map(([label, row]) => [label, ...header.map((key) => cell(row[key]))]);
    return [el("br"), grid("", [name, ...header], lines)];
  };
  return el("details", { open: table.runs.length === 1 },
    el("summary", {}, "Statuses and all metrics"),
    table.runs.map((run) => [
      table.runs.length > 1 && el("h2", {}, run.name),
      note(Object.entries(run.statuses).map(([name, n]) => `${n} ${name}`).join(", ")),
      grid("", ["metric", "value and 95% interval"], Object.entries(run.metrics).map(([name, metric]) => [name, cell(metric)])),
      Object.entries(run.tables).map(asGrid),
      run.agreement && Object.entries({
        "the judge and people": {
          [`${run.agreement.n} answers${run.agreement.certifies === false ? ", rated before this judge" : ""}`]: run.agreement.metrics,
          ...(run.agreement.earlier && { [`${run.agreement.earlier.n} earlier answers`]: run.agreement.earlier.metrics }),
        },
        "people \\ judge": run.agreement.confusion ?? {},
        raters: Object.fromEntries(run.agreement.raters.map((pair) => [`${pair.a} and ${pair.b}`, pair.metrics])),
      }).filter(([, rows]) => Object.keys(rows).length).map(asGrid),
    ]));
}
