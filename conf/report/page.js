const report = JSON.parse(document.getElementById("data").textContent);

function show(table) {
  const tabs = report.tables.length > 1 && el("nav", {}, report.tables.map((other) => el("button",
    { ariaPressed: `${other === table}`, onclick: () => show(other) },
    `Table ${other.table}: ${other.task}${other.judge ? `, ${other.judge}` : ""}`)));
  const note = (content, className) => content && el("p", { className }, content);
  document.title = table.runs.length > 1 ? `${table.task}: ${table.runs.length} runs` : `${table.task}: ${table.runs[0].name}`;
  document.querySelector("main").replaceChildren(el("div", {},
    tabs,
    el("h1", {}, table.title),
    note(`Data: ${table.data}`, "faint"),
    [table.apart_because, ...report.notes].map((content) => note(content, "warn")),
    leaderboard(table),
    table.notes.map((content) => note(content, "faint")),
    pairTable(table, report.pairs.filter((pair) => pair.table === table.table)),
    [...table.grids, ...report.judge_grids].map(readyGrid),
    runDetails(table),
    el("div", { className: "beside" }, Object.keys(table.labels).map((group) => heatMap(table, group))),
    answerBrowser(table)));
}

show(report.tables[0]);
