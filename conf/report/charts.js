// The ranking, the effects and the heat maps. Each bar and each cell is a button that opens its items.
function ticksBetween(low, high) {
  const rough = (high - low) / 5 || 1, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((own) => own * power >= rough);
  const [first, last] = [Math.floor(low / step + 1e-9), Math.ceil(high / step - 1e-9)];
  return Array.from({ length: Math.max(2, last - first + 1) }, (_, n) => +((first + n) * step).toPrecision(10));
}

// An axis that holds all the estimates, and a function that draws one of them on it.
function intervalPlot(estimates, baseline) {
  const ends = [...estimates.flatMap((own) => [own.low ?? own.value, own.high ?? own.value]), baseline ?? []].flat();
  const ticks = estimates.length ? ticksBetween(Math.min(...ends), Math.max(...ends)) : [];
  const at = (value) => `${100 * shareOf(value, ticks[0], ticks.at(-1))}%`;
  const upright = (value, kind) => svg("line", { class: kind, x1: at(value), x2: at(value), y1: 0, y2: 28 });
  const drawing = (...parts) => svg("svg", { class: "plot", "aria-hidden": true }, parts);
  return {
    axis: drawing(ticks.map((tick) => svg("text", { x: at(tick), y: 22, "text-anchor": "middle" }, `${tick}`))),
    draw: (estimate, byJudge) => drawing(
      ticks.map((tick) => upright(tick, "tick")),
      baseline != null && upright(baseline, "baseline"),
      estimate?.low != null && svg("line", { x1: at(estimate.low), x2: at(estimate.high), y1: 14, y2: 14 }),
      byJudge != null && svg("circle", { class: "by-judge", cx: at(byJudge), cy: 14, r: 4 }),
      estimate && svg("circle", { cx: at(estimate.value), cy: 14, r: 5 })),
  };
}

function leaderboard(table) {
  const forPeople = table.for_people;
  const scored = table.systems.filter((system) => system.value != null && !system.dropped_at);
  const estimates = scored.flatMap((system) => (forPeople ? [system.corrected ?? [], { value: system.value }].flat() : system));
  const { axis, draw } = intervalPlot(estimates, table.majority_baseline);
  const rows = table.systems.map((system) => {
    const estimate = forPeople ? system.corrected : system;
    const isBest = forPeople ? system.corrected_rank === 1 : table.is_contest && system.tied_with_best;
    const lapses = Object.entries(system.lapses).map(([name, count]) => `${count} ${spaced(name)}`);
    const faults = [...(system.complete ? [] : ["incomplete"]), ...lapses].join(", ");
    const row = [
      [el("span", { className: "rank" }, (forPeople ? system.corrected_rank : system.rank) ?? "-"), system.name, note(faults && `⚠ ${faults}`, "faint warn")],
      system.dropped_at ? `dropped at ${system.dropped_at}` : withInterval(estimate, table, isBest && !forPeople ? "*" : ""),
      scored.includes(system) && draw(estimate, forPeople ? system.value : null),
      ...(forPeople ? [`${number(system.value, table)}${system.rank ? `, rank ${system.rank}` : ""}`, system.rated] : []),
      system.scored === system.total ? `${system.total}` : `${system.scored}/${system.total}`,
      histogram(table, system),
    ];
    return Object.assign(row, { className: isBest ? "tied" : "" });
  });
  const points = el("div", { className: "histogram points" }, table.points.map((point) => el("span", {}, `${point}`)));
  const header = ["run", forPeople ? "for people" : table.headline, axis, ...(forPeople ? ["○ the judge's", "rated"] : []), "n", points];
  return withArrowKeys(grid("board", header, rows));
}

function histogram(table, system) {
  const tallest = Math.max(...table.systems.flatMap((own) => Object.values(own.distribution).map((n) => n / (own.scored || 1))));
  return el("div", { className: "histogram" }, table.points.map((point) => {
    const count = system.distribution[point] ?? 0, title = `${system.name}: ${count} with the score ${table.isRounded ? "about " : ""}${point}`;
    const height = count && Math.max(1, (24 * count) / system.scored / tallest);
    const open = () => openItems({ runs: namesOf(table, system.runs), score: `${point}` });
    return el("button", { title, ariaLabel: title, disabled: !count, onclick: open },
      svg("svg", { width: "100%", height: 24 }, svg("rect", { width: "100%", y: 24 - height, height })));
  }));
}

function effectChart({ title, header, rows, notes, estimates }) {
  const { axis, draw } = intervalPlot(estimates);
  const lines = rows.map((row, n) => Object.assign(row.map(readyCell).toSpliced(2, 0, draw(estimates[n])), { className: n ? "" : "tied" }));
  return [el("h3", {}, title), grid("effect", header.toSpliced(2, 0, axis), lines), notes.map((own) => note(own))];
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
    const few = own.items < report.few_items;
    const open = () => openItems({ runs: namesOf(table, system.runs), group: `${group}:${label}`, order: "Lowest score" });
    return el("td", { className: few ? "few" : "", style: few ? "" : shade(shareOf(own.value, low, high)) },
      el("button", { title: `${system.name}, ${spaced(label)}`, onclick: open },
        el("b", {}, number(own.value, table), few && "?"), el("small", {}, interval(own, table)), el("small", {}, `n = ${own.items}`)));
  };
  const steps = [0, 0.25, 0.5, 0.75, 1].map((share) => el("span", { style: shade(share) }, number(low + share * (high - low), table)));
  return [
    Object.entries(table.labels).map(([group, labels]) => [
      el("h3", {}, `By ${group}${table.for_people ? ", by the judge alone" : ""}`),
      withArrowKeys(grid("heat", ["run", ...labels.map(spaced)], systems.map((system) => [system.name, ...labels.map((label) => cell(system, group, label))]))),
    ]),
    el("p", { className: "faint legend" }, steps, ` One scale for all the maps. A cell with ? has fewer than ${report.few_items} items, and no shade.`),
  ];
}
