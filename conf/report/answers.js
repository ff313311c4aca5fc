// The list of items, with its controls. They are built once, so that the keyboard's focus stays where it is.
const PAGE_SIZE = 20;

// A printout has no controls, so it needs to say what it lists.
function inWords(view, pointName) {
  const parts = {
    item: view.item, runs: view.runs.replaceAll(BETWEEN_NAMES, "; "), status: spaced(view.status), score: view.score && pointName(view.score),
    group: view.group.replace(":", " "), search: view.q, outcome: view.outcome, only: view.suspect && "suspect items", order: view.order.toLowerCase(),
  };
  return Object.entries(parts).filter(([, value]) => value).map(([name, value]) => ` · ${name}: ${value}`).join("");
}

function answerBrowser(table) {
  const choice = (key, label) => {
    const select = el("select", { ariaLabel: label, onchange: () => setView({ [key]: select.value }) });
    return { select, view: el("label", {}, el("span", { className: "faint" }, label), select) };
  };
  const choices = {
    status: choice("status", "Status"), score: choice("score", "Score"), group: choice("group", "Group"), order: choice("order", "Order"),
    a: choice("a", "Side by side: first run"), b: choice("b", "Side by side: second run"), outcome: choice("outcome", "The first run's"),
  };
  const search = el("input", {
    type: "search", placeholder: 'Search for words, an id or "a phrase"', ariaLabel: "Search",
    oninput: () => setView({ q: search.value }, currentView().q !== ""),
  });
  const ticked = () => boxes.flatMap((box, place) => (box.checked ? [place] : []));
  const chooseRuns = () => setView({ runs: ticked().length === boxes.length ? "" : namesOf(table, ticked()) || "none", a: "", b: "" });
  const boxes = table.runs.map(() => el("input", { type: "checkbox", onchange: chooseRuns }));
  const runCounts = table.runs.map(() => el("span", { className: "faint" }));
  const suspect = el("input", { type: "checkbox", onchange: () => setView({ suspect: suspect.checked ? "1" : "" }) });
  const [list, count, tally] = [el("div"), el("span", { role: "status" }), el("p", { className: "tally" })];
  const unknown = el("ul", { className: "attention" });
  const more = el("button", { className: "more", onclick: () => showUpTo(list.children.length + PAGE_SIZE) }, "Show more");
  let found = [];

  function showUpTo(end) {
    while (list.children.length > end) list.lastChild.remove();
    for (const own of found.slice(list.children.length, end)) list.append(itemView(own, table));
    more.hidden = list.children.length >= found.length;
  }

  function offer(key, view, usual, options) {
    const { select } = choices[key];
    select.replaceChildren(...[["", usual], ...options].map(([value, label]) => el("option", { value }, label)));
    select.value = view[key];
  }

  function update(view) {
    const { counts, runs, sideBySide, found: items } = filter(table, view);
    const counted = (kind, values, name = spaced) => [...new Set([...values, view[kind]])].filter(Boolean).map((own) => [own, `${name(own)} (${counts[kind].get(own) ?? 0})`]);
    const groups = Object.entries(table.labels).flatMap(([group, labels]) => labels.map((label) => `${group}:${label}`));
    const isRated = table.systems.some((system) => system.rated);
    found = items;
    offer("status", view, "any", counted("status", counts.status.keys()));
    const points = table.of_pairs ? ["won", "tied", "lost"] : table.points.map(String);
    const pointName = (point) => (table.isRounded && !Number.isNaN(+point) ? `about ${point}` : point);
    offer("score", view, "any", counted("score", [...points, counts.score.has("none") && "none"], pointName));
    offer("group", view, "any", counted("group", groups, (own) => spaced(own.replace(":", ": "))));
    offer("outcome", view, "any", counted("outcome", ["win", "loss", "tie"]));
    offer("order", view, sideBySide ? "Largest difference" : view.suspect ? "Most suspect" : `Usual: ${orderOf(table, { order: "" }).toLowerCase()}`,
      Object.keys(ORDERS).filter((name) => isRated || !name.includes("people")).map((name) => [name, name]));
    for (const key of ["a", "b"]) offer(key, view, "none", table.systems.map(({ name }) => [name, name]));
    choices.group.view.hidden = !groups.length;
    choices.outcome.view.hidden = tally.hidden = !sideBySide;
    const [wins, losses, ties] = ["win", "loss", "tie"].map((own) => counts.outcome.get(own) ?? 0);
    tally.textContent = sideBySide ? `${view.a} against ${view.b}: ${wins} wins, ${losses} losses, ${ties} ties` : "";
    boxes.forEach((box, place) => {
      box.checked = runs.includes(place);
      runCounts[place].textContent = box.checked ? ` (${counts.run.get(place) ?? 0})` : "";
    });
    if (search.value !== view.q) search.value = view.q;
    suspect.checked = Boolean(view.suspect);
    count.textContent = `${found.length} of ${table.turnsById.size} items${inWords(view, pointName)}`;
    const lacking = unknownIn(table, view);
    unknown.hidden = !lacking.length;
    unknown.replaceChildren(el("li", {}, `The link names what this report does not have: ${lacking.join("; ")}.`));
    list.replaceChildren();
    showUpTo(PAGE_SIZE);
  }

  const { a, b, outcome, ...filters } = choices;
  const view = [
    unknown,
    el("div", { className: "controls" }, search, Object.values(filters).map((own) => own.view)),
    boxes.length > 1 && [
      el("div", { className: "controls" }, a.view, b.view, outcome.view),
      el("details", { className: "runs", open: boxes.length <= 20 }, el("summary", {}, "Choose runs"),
        boxes.map((box, place) => el("label", {}, box, ` ${table.runs[place].name}`, runCounts[place]))),
    ],
    table.suspects.length > 0 && el("label", { className: "suspects" }, suspect,
      ` Only the ${table.suspects.length} suspect items, whose reference may be wrong. They are leads, not findings.`),
    el("div", { className: "controls counted" }, count,
      el("button", { onclick: () => setView(USUAL_VIEW) }, "Clear filters"),
      el("button", { onclick: () => exportShown(found, table) }, "Export as CSV")),
    tally, list, el("br"), more,
  ];
  return { view, update, showUpTo, shown: () => list.children.length };
}
