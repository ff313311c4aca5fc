// The leaderboard and the heat maps. Each bar and each cell is a button that opens its items.
const PLOT_WIDTH = 240, PLOT_MARGIN = 16;

function ticksBetween(low, high) {
  const rough = (high - low) / 4 || 1, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((own) => own * power >= rough);
  const [first, last] = [Math.floor(low / step + 1e-9), Math.ceil(high / step - 1e-9)];
  return Array.from({ length: Math.max(2, last - first + 1) }, (_, n) => +((first + n) * step).toPrecision(10));
}

function leaderboard(table) {
  const shown = table.systems.filter((system) => system.value != null && !system.dropped_at);
  const ends = [...shown.flatMap((own) => [own.low ?? own.value, own.high ?? own.value]), table.majority_baseline ?? []].flat();
  const ticks = shown.length ? ticksBetween(Math.min(...ends), Math.max(...ends)) : [];
  const at = (value) => PLOT_MARGIN + (PLOT_WIDTH - 2 * PLOT_MARGIN) * shareOf(value, ticks[0], ticks.at(-1));
  const upright = (value, kind) => svg("line", { class: kind, x1: at(value), x2: at(value), y1: 0, y2: 24 });
  const drawing = (...parts) => svg("svg", { class: "plot", width: PLOT_WIDTH, height: 24, "aria-hidden": true }, parts);
  const axis = drawing(ticks.map((tick) => svg("text", { x: at(tick), y: 18, "text-anchor": "middle" }, `${tick}`)));

  const rows = table.systems.map((system) => {
    const plot = shown.includes(system) && drawing(
      ticks.map((tick) => upright(tick, "tick")),
      table.majority_baseline != null && upright(table.majority_baseline, "baseline"),
      system.low != null && svg("line", { x1: at(system.low), x2: at(system.high), y1: 12, y2: 12 }),
      svg("circle", { cx: at(system.value), cy: 12, r: 4 }));
    const tied = table.is_contest && system.tied_with_best;
    const lapses = Object.entries(system.lapses).map(([name, count]) => `${count} ${spaced(name)}`).join(", ");
    const row = [
      system.rank ?? "-",
      [system.name, !system.complete && el("span", { className: "warn" }, " (incomplete)"), note(lapses, "faint warn")],
      system.dropped_at ? `dropped at ${system.dropped_at}` : number(system.value, table) + (tied ? "*" : ""),
      !system.dropped_at && interval(system, table),
      plot,
      system.scored === system.total ? `${system.total}` : `${system.scored}/${system.total}`,
      histogram(table, system),
    ];
    return Object.assign(row, { className: tied ? "tied" : "" });
  });
  const points = el("div", { className: "histogram points" }, table.points.map((point) => el("span", {}, `${point}`)));
  return grid("board", ["#", "run", table.headline, "95% interval", axis, "n", points], rows);
}

function histogram(table, system) {
  const tallest = Math.max(...table.systems.flatMap((own) => Object.values(own.distribution).map((n) => n / (own.scored || 1))));
  return el("div", { className: "histogram" }, table.points.map((point) => {
    const count = system.distribution[point] ?? 0, title = `${system.name}: ${count} with the score ${point}`;
    const height = count && Math.max(1, (24 * count) / system.scored / tallest);
    return el("button", { title, ariaLabel: title, disabled: !count, onclick: () => openItems({ runs: system.runs.join(), score: `${point}` }) },
      svg("svg", { width: "100%", height: 24 }, svg("rect", { width: "100%", y: 24 - height, height })));
  }));
}

// All maps of a table share one scale, so that equal shades mean equal values.
function heatMaps(table) {
  const systems = table.systems.filter((system) => !system.dropped_at);
  const cells = systems.flatMap((system) => Object.values(system.groups).flatMap(Object.values)).filter((own) => own.value != null);
  if (!cells.length) return null;
  const [low, high] = [Math.min, Math.max].map((end) => cells.map((own) => own.value).reduce((a, b) => end(a, b)));
  const cell = (system, group, label) => {
    const own = system.groups[group]?.[label];
    if (own?.value == null) return "-";
    const few = own.scored < report.few_items * system.runs.length;
    return el("td", { className: few ? "few" : "", style: few ? "" : shade(shareOf(own.value, low, high)) },
      el("button", { title: `${system.name}, ${spaced(label)}`, onclick: () => openItems({ runs: system.runs.join(), group: `${group}:${label}` }) },
        el("b", {}, number(own.value, table), few && "?"), el("small", {}, interval(own, table)), el("small", {}, `n = ${own.scored}`)));
  };
  const steps = [0, 0.25, 0.5, 0.75, 1].map((share) => el("span", { style: shade(share) }, number(low + share * (high - low), table)));
  return [
    Object.entries(table.labels).map(([group, labels]) => [
      el("h2", {}, `By ${group}`),
      grid("heat", ["run", ...labels.map(spaced)], systems.map((system) => [system.name, ...labels.map((label) => cell(system, group, label))])),
    ]),
    el("p", { className: "faint legend" }, steps, ` One scale for all the maps. A cell with ? has fewer than ${report.few_items} items, and no shade.`),
  ];
}
