function leaderboard(table) {
  const scored = table.runs.filter((run) => run.value != null);
  const low = Math.min(...scored.map((run) => run.low ?? run.value));
  const high = Math.max(...scored.map((run) => run.high ?? run.value));
  const at = (value) => 100 * shareOf(value, low, high);
  const points = [...new Set(table.runs.flatMap((run) => Object.keys(run.distribution)))].sort((a, b) => a - b);
  const colour = (point) => shade(shareOf(+point, +points[0], +points.at(-1)));
  const contest = table.runs.filter((run) => run.rank).length > 1;

  const rows = table.runs.map((run) => {
    const plot = run.value != null && el("div", { className: "plot" },
      run.low != null && el("i", { style: `left: ${at(run.low)}%; width: ${at(run.high) - at(run.low)}%` }),
      el("b", { style: `left: ${at(run.value)}%` }));
    const stack = el("div", { className: "stack" }, points.map((point) => {
      const count = run.distribution[point] ?? 0;
      return el("span", { title: `Score ${point}: ${count}`, style: `flex: ${count}; ${colour(point)}` });
    }));
    const name = [run.name, !run.complete && el("span", { className: "warn" }, " (incomplete)")];
    const count = run.scored === run.total ? `${run.total}` : `${run.scored}/${run.total}`;
    const tied = contest && run.tied_with_best;
    const row = [run.rank ?? "-", name, number(run.value, table) + (tied ? "*" : ""), interval(run, table), plot, count, stack];
    return Object.assign(row, { className: tied ? "tied" : "" });
  });
  const legend = el("span", { className: "legend" }, points.length && "scores ",
    points.map((point) => el("span", { style: colour(point) }, point)));
  const axis = scored.length ? `from ${number(low, table)} to ${number(high, table)}` : "";
  return [
    grid("board", ["#", "run", table.headline, "95% interval", axis, "n", points.length ? legend : ""], rows),
    contest && el("p", { className: "faint" }, "* The best, or not told apart from it (paired test with Holm's correction)."),
  ];
}

function heatMap(table, group) {
  const labels = table.labels[group];
  const figures = table.runs.map((run) => labels.map((label) => run.groups[group]?.[label] ?? {}));
  const values = figures.flat().map((own) => own.value).filter((value) => value != null);
  if (!values.length) return null;
  const low = values.reduce((a, b) => Math.min(a, b));
  const high = values.reduce((a, b) => Math.max(a, b));
  const cell = (own) => own.value == null ? "-" : el("td",
    { style: shade(shareOf(own.value, low, high)), title: `${interval(own, table)}, n = ${own.scored}` },
    number(own.value, table));
  const rows = table.runs.map((run, place) => [run.name, ...figures[place].map(cell)]);
  return el("div", {}, el("h2", {}, `By ${group}`), grid("heat", ["", ...labels.map((label) => label.replaceAll("_", " "))], rows));
}

// A grid that has been laid out for the other formats already.
function readyGrid({ title, header, rows, notes = [] }) {
  const cell = (own) => [own.text + own.mark, own.detail && el("span", { className: "faint" }, ` ${own.detail}`)];
  return [
    el("h2", {}, title),
    rows.length > 0 && grid("", header, rows.map((row) => row.map(cell))),
    notes.map((note) => el("p", { className: "faint" }, note)),
  ];
}

function pairTable(table, pairs) {
  const p = (value) => (value < 0.001 ? "<0.001" : value.toFixed(3));
  const rows = pairs.map((pair) => [
    `${pair.a} − ${pair.b}`, number(pair.difference, table), interval(pair, table), pair.n, p(pair.p), p(pair.p_adjusted),
  ]);
  return pairs.length > 0 && el("details", { open: pairs.length <= 3 },
    el("summary", {}, `Paired tests (${pairs.length})`),
    grid("", ["pair", "difference", "95% interval", "n", "p", "Holm p"], rows));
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
    el("summary", {}, "Statuses, warnings and further figures"),
    table.details.map((own, place) => [
      table.runs.length > 1 && el("h2", {}, table.runs[place].name),
      el("p", { className: "faint" }, Object.entries(own.statuses).map(([name, n]) => `${n} ${name}`).join(", ")),
      own.warnings.map((warning) => el("p", { className: "faint warn" }, warning)),
      grid("", ["metric", ""], Object.entries(table.runs[place].metrics).map(([name, metric]) => [name, cell(metric)])),
      Object.entries(own.tables).map(asGrid),
      own.agreement && Object.entries({
        "the judge and people": { [`${own.agreement.n} answers`]: own.agreement.metrics },
        "people \\ judge": own.agreement.confusion ?? {},
        raters: Object.fromEntries(own.agreement.raters.map((pair) => [`${pair.a} and ${pair.b}`, pair.metrics])),
      }).filter(([, rows]) => Object.keys(rows).length).map(asGrid),
    ]));
}
