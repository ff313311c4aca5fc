let shown = {};

function opening(table) {
  const tabs = report.tables.map((other) => el("button",
    { ariaPressed: `${other === table}`, onclick: () => setView({ ...USUAL_VIEW, table: other.key }) },
    `Table ${other.table}: ${other.task}${other.judge ? `, ${other.judge}` : ""}`));
  return [
    note([...new Set(report.tables.map((own) => own.task))].join(", ")),
    el("h1", {}, report.finding),
    report.across_tables.map(readyGrid),
    tabs.length > 1 && el("div", { className: "tabs" }, tabs),
    el("h3", {}, table.title),
    leaderboard(table),
    note(`Data: ${table.data}.`),
    table.notes.map((content) => note(content)),
  ];
}

// Each section has an id, a name for the bar, a heading and its content. One without content is left out.
function sectionsOf(table, browser) {
  const attention = [...table.attention, ...report.left_out];
  return [
    ["finding", "Finding", null, opening(table)],
    ["attention", `⚠ Attention (${attention.length})`, "Needs attention", attention.length > 0 && el("ul", { className: "attention" }, attention.map((own) => el("li", {}, own)))],
    ["settings", "Settings", "What each setting does", table.effects.length > 0 && table.effects.map(effectChart)],
    ["differences", "Differences", "Differences between runs", pairTable(table)],
    ["groups", "Groups", "Groups", heatMaps(table)],
    ["judges", "Judges", "Judges", report.judge_grids.length > 0 && report.judge_grids.map(foldedGrid)],
    ["details", "Details", "Details", [table.grids.map(foldedGrid), runDetails(table)]],
    ["answers", "Answers", "Answers", browser.view],
  ].filter(([, , , content]) => content);
}

function build(table) {
  const browser = answerBrowser(table);
  const sections = sectionsOf(table, browser);
  document.title = table.runs.length > 1 ? `${table.task}: ${table.runs.length} runs` : `${table.task}: ${table.runs[0].name}`;
  document.querySelector("main").replaceChildren(
    el("nav", { className: "bar", ariaLabel: "Sections" }, sections.map(([id, name]) => el("button", { onclick: () => goTo(id) }, name))),
    ...sections.map(([id, , heading, content]) => el("section", { id, tabIndex: -1 }, heading && el("h2", {}, heading), content)));
  markSectionInView();
  return { table, browser };
}

function markSectionInView() {
  const current = [...document.querySelectorAll("section")].findLastIndex((section) => section.getBoundingClientRect().top < 100);
  document.querySelectorAll(".bar button").forEach((button, place) => (button.ariaCurrent = `${place === current}`));
}

function render() {
  const view = currentView();
  const withKey = (key) => report.tables.find((own) => own.key === key);
  const table = unpack(withKey(view.table) ?? withKey(report.main_table));
  if (shown.table !== table) {
    const wasOnTab = document.activeElement?.closest(".tabs");
    shown = build(table);
    if (wasOnTab) document.querySelector('.tabs [aria-pressed="true"]').focus();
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
addEventListener("scroll", markSectionInView);
render();
if (Object.entries(currentView()).some(([key, value]) => value && (key !== "table" || value !== shown.table.key))) goTo("answers");
