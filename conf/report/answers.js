const PAGE_SIZE = 20;

// Without case or accents, so that "doi" finds "đói".
function folded(content) {
  return content.toLowerCase().normalize("NFD").replace(/[\u0300-\u036f]/g, "").replaceAll("đ", "d");
}

function searchable(item) {
  const answers = item.answers.flat().flatMap(([, ...texts]) => texts);
  return (item.folded ??= folded([item.id, ...item.fields.map(([, value]) => value), ...item.labels, ...answers].join("\n")));
}

function scoresOf(item, places) {
  return places.flatMap((place) => item.answers[place].map(([score]) => score)).filter((score) => score != null);
}

function mean(values) {
  return values.reduce((a, b) => a + b, 0) / values.length;
}

function gapToPeople(item, places) {
  const rated = places.flatMap((place) => item.answers[place]).filter((answer) => answer[4] && answer[0] != null);
  return mean(rated.map((answer) => Math.abs(answer[0] - mean(answer[4].match(/[\d.]+/g).map(Number)))));
}

// Each gives a key from an item's scores. The highest key comes first, and an item with no score last.
const ORDERS = {
  "Most disagreement": (scores) => { const centre = mean(scores); return mean(scores.map((s) => (s - centre) ** 2)); },
  "Furthest from people": (_, item, places) => gapToPeople(item, places),
  "Lowest score": (scores) => -mean(scores),
  "Highest score": mean,
  "The data's order": null,
};

function itemView(item, places, table, scale) {
  const card = (place) => el("div", { className: "card" },
    item.answers[place].map(([score, status, prediction, reasons, people]) => [
      el("span", { className: "score", style: score == null ? "" : shade(shareOf(score, ...scale)) },
        score == null ? "no score" : `${+score.toFixed(2)}`),
      el("p", { className: "faint" }, table.runs[place].name, status !== "ok" && el("span", { className: "warn" }, ` ${status}`)),
      text(prediction),
      reasons && text(reasons, "faint"),
      people && el("p", { className: "faint warn" }, people),
    ]));
  return el("article", {},
    item.fields.map(([role, value]) => value && el("div", { className: "field" }, el("span", { className: "faint" }, role), text(value))),
    el("p", { className: "faint" }, [item.id, ...item.labels].join(" · ")),
    el("div", { className: "cards" }, places.filter((place) => item.answers[place].length).map(card)));
}

function answerBrowser(table) {
  const everyRun = table.runs.map((_, place) => place);
  const points = table.runs.flatMap((run) => Object.keys(run.distribution));
  const scale = points.length ? [Math.min(...points), Math.max(...points)] : [0, 1];
  const search = el("input", { type: "search", placeholder: "Search items, answers, reasons and statuses", ariaLabel: "Search" });
  const offered = (name) => !name.includes("people") || table.runs.some((run) => run.rated);
  const order = el("select", { ariaLabel: "Order" }, Object.keys(ORDERS).filter(offered).map((name) => el("option", {}, name)));
  if (!table.items.some((item) => item.answers.flat().length > 1)) order.value = "Lowest score";
  const boxes = table.runs.map(() => el("input", { type: "checkbox", checked: true }));
  const [list, count] = [el("div"), el("span", { className: "faint", role: "status" })];
  const more = el("button", { onclick: showMore }, "Show more");
  let found, places;

  function showMore() {
    const shown = list.children.length;
    list.append(...found.slice(shown, shown + PAGE_SIZE).map((item) => itemView(item, places, table, scale)));
    more.hidden = list.children.length >= found.length;
  }

  function update() {
    const query = folded(search.value.trim());
    places = everyRun.filter((place) => boxes[place].checked);
    found = table.items.filter((item) => !query || searchable(item).includes(query));
    const key = ORDERS[order.value];
    if (key) {
      const keyed = found.map((item) => [key(scoresOf(item, places), item, places), item]);
      const known = (value) => (Number.isNaN(value) ? -Number.MAX_VALUE : value);
      found = keyed.sort(([a], [b]) => known(b) - known(a)).map(([, item]) => item);
    }
    count.textContent = `${found.length} of ${table.items.length} items`;
    list.replaceChildren();
    showMore();
  }

  for (const control of [search, order, ...boxes]) control.addEventListener("input", update);
  update();
  return [
    el("h2", {}, "Answers"),
    el("div", { className: "controls" }, search, order, count),
    boxes.length > 1 && el("details", { className: "runs" }, el("summary", {}, "Choose runs"),
      boxes.map((box, place) => el("label", {}, box, ` ${table.runs[place].name}`))),
    list, el("br"), more,
  ];
}
