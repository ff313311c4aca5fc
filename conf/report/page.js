let shown = {};

function build(table) {
  const tabs = report.tables.length > 1 && el("nav", {}, report.tables.map((other) => el("button",
    { ariaPressed: `${other === table}`, onclick: () => setView({ ...USUAL_VIEW, table: `${other.table}` }) },
    `Table ${other.table}: ${other.task}${other.judge ? `, ${other.judge}` : ""}`)));
  const browser = answerBrowser(table);
  document.title = table.runs.length > 1 ? `${table.task}: ${table.runs.length} runs` : `${table.task}: ${table.runs[0].name}`;
  document.querySelector("main").replaceChildren(el("div", {},
    el("button", { className: "skip", onclick: () => document.getElementById("answers").focus() }, "Skip to the answers"),
    report.across_tables.map(readyGrid),
    tabs,
    el("h1", {}, table.title),
    note(`Data: ${table.data}`),
    report.notes.map((content) => note(content, "warn")),
    table.by_people.map(readyGrid),
    table.by_people.length > 0 && el("h2", {}, "By the judge alone"),
    leaderboard(table),
    table.notes.map((content) => note(content)),
    warnings(table),
    pairTable(table),
    [...table.grids, ...report.judge_grids].map(readyGrid),
    runDetails(table),
    heatMaps(table),
    browser.view));
  return { table, browser };
}

function render() {
  const view = currentView();
  const table = unpack(report.tables.find((own) => `${own.table}` === view.table) ?? report.tables[0]);
  if (shown.table !== table) {
    const wasOnTab = document.activeElement?.closest("nav");
    shown = build(table);
    if (wasOnTab) document.querySelector('nav [aria-pressed="true"]').focus();
  }
  shown.browser.update(view);
}

// On paper there is no "Show more", so every item of the view is laid out.
let beforePrinting;
addEventListener("beforeprint", () => {
  beforePrinting = shown.browser.shown();
  shown.browser.showUpTo(Infinity);
});
addEventListener("afterprint", () => shown.browser.showUpTo(beforePrinting));
addEventListener("popstate", render);
render();
if (Object.entries(currentView()).some(([key, value]) => value && key !== "table")) document.getElementById("answers").scrollIntoView();
