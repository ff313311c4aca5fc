// The tables of numbers under the leaderboard.
const MOST_PAIRS = 500;
const CLAIMS = { holds: ["good", "✓"], people_only: ["good", "✓"], reversed: ["bad", "✗"], refuted: ["bad", "✗"], not_shown: ["faint", "?"] };

// These grids have been laid out for the other formats already.
function readyCell(cell) {
  return [cell.text + cell.mark, cell.detail && el("span", { className: "faint" }, ` ${cell.detail}`)];
}

function gridBody({ header, rows, notes }) {
  return [rows.length > 0 && grid("", header, rows.map((row) => row.map(readyCell))), notes.map((own) => note(own))];
}

function readyGrid(ready) {
  return [el("h3", {}, ready.title), gridBody(ready)];
}

// The first of a section's grids is open.
function foldedGrid(ready, place) {
  return Object.assign(folding(ready.title, gridBody(ready)), { open: place === 0 });
}

// At first, the pairs are the leader's, and those in which people contradict the judge.
function pairTable(table) {
  if (!table.pairs.length) return null;
  const isRated = table.pairs.some((pair) => pair[4]);
  const p = (value) => (value < 0.001 ? "<0.001" : value.toFixed(3));
  const gap = ([value, low, high]) => withInterval({ value, low, high }, table);
  const row = ([a, b, n, byJudge, forPeople, claim, words]) => {
    const [first, second] = [table.systems[a].name, table.systems[b].name];
    const name = el("button", { className: "link", onclick: () => openItems({ a: first, b: second }) }, `${first} − ${second}`);
    if (isRated && !claim) return [name, gap(byJudge), n, "-", "-", "not rated together"];
    const [tone, mark] = CLAIMS[claim ?? (byJudge[3] < 0.05 ? "holds" : "not_shown")];
    const finding = el("b", { className: tone }, `${mark} ${words ?? (tone === "good" ? "shown to differ" : "not told apart")}`);
    return [name, gap(byJudge), n, ...(isRated ? [gap(forPeople)] : []), p((forPeople ?? byJudge)[3]), finding];
  };
  const header = ["pair", isRated ? "by the judge" : "difference", "n", ...(isRated ? ["for people"] : []), "Holm p", "finding"];
  const isFirst = ([a, b, , , , claim]) => a === 0 || b === 0 || CLAIMS[claim]?.[0] === "bad" || table.pairs.length <= 6;
  const pairs = [...table.pairs.filter(isFirst), ...table.pairs.filter((pair) => !isFirst(pair))];
  const view = el("div");
  function showUpTo(end) {
    const more = el("button", { className: "more", onclick: () => showUpTo(end + MOST_PAIRS) }, `Show the other ${pairs.length - end} pairs`);
    view.replaceChildren(withArrowKeys(grid("pairs", header, pairs.slice(0, end).map(row))), ...(end < pairs.length ? [more] : []));
  }
  showUpTo(table.pairs.filter(isFirst).length);
  return view;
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
  return el("details", {},
    el("summary", {}, "Statuses and all metrics"),
    table.runs.map((run) => [
      table.runs.length > 1 && el("h3", {}, run.name),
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
