// One item or one whole conversation, with a column for each run.
const LONG_TEXT = 1500;
const MARKS = { good: "✓ ", bad: "✗ " };

function textAt(place) {
  if (!(place > 0)) return null;
  const node = text(report.texts[place] + (cutTexts.has(place) ? " … [cut]" : ""));
  return node.textContent.length > LONG_TEXT ? el("div", { className: "long", tabIndex: 0 }, node) : node;
}

function messagesView(messages) {
  return messages.map(([role, place]) => el("div", { className: `turn ${report.texts[role]}` }, note(report.texts[role]), textAt(place)));
}

// A prompt is a flat list of a role and a paragraph, again and again. Only a message's first paragraph has a role.
function promptView(prompt) {
  const messages = [];
  for (let n = 0; n < prompt.length; n += 2) {
    if (prompt[n]) messages.push([report.texts[prompt[n]], []]);
    messages.at(-1)[1].push(report.texts[prompt[n + 1]]);
  }
  return messages.map(([role, paragraphs]) => [messages.length > 1 && note(role), text(paragraphs.join("\n\n"))]);
}

function folding(title, ...content) {
  return el("details", {}, el("summary", {}, title), content);
}

// A checklist's criteria, each with the judge's reasons, or a choice's options.
function entriesView({ entries, verdicts }) {
  return el("ul", { className: "entries" }, entries.map(([label, place, tone]) => {
    const reasons = (verdicts ?? []).filter(([about]) => about === place).map(([, reply]) => textAt(reply));
    const kind = report.texts[tone];
    return el("li", {},
      el("b", { className: kind }, MARKS[kind], report.texts[label]),
      textAt(place),
      reasons.length > 0 && Object.assign(folding("The judge's reasons", reasons), { open: kind === "bad" }));
  }));
}

function reasonsView({ verdicts, entries }) {
  const own = (verdicts ?? []).filter(([about]) => !entries?.some(([, place]) => place === about));
  const views = own.map(([about, place]) => el("div", { className: "reasons" }, note(about ? `The judge, with ${report.texts[about]}` : "The judge"), textAt(place)));
  return views.length > 2 ? [views[0], folding(`${views.length - 1} more replies`, views.slice(1))] : views;
}

function card(answer, table, messages) {
  const { score, verdicts } = answer, run = table.runs[answer.run];
  const share = table.points.length ? shareOf(score, table.points[0], table.points.at(-1)) : 0;
  const isWorst = table.points.length > 0 && (table.of_pairs ? answer.point === "lost" : table.higher_is_better && score * table.factor <= table.bounds?.low);
  const isWhole = answer.prediction != null && ![answer.prediction, answer.reasoning, ...(verdicts || []).map(([, own]) => own)].some((own) => cutTexts.has(own));
  const word = table.of_pairs ? answer.point : spaced(report.texts[answer.grade ?? 0]);
  return el("div", { className: score == null || isWorst ? "card failed" : "card" },
    el("span", { className: "score", style: score == null ? "" : shade(share) }, score == null ? "no score" : `${word} ${table.bounds ? +score.toFixed(2) : +number(score, table)}`.trim()),
    el("p", { className: "name" }, run.name, answer.status !== "ok" && el("b", { className: "bad" }, ` ⚠ ${spaced(answer.status)}`)),
    messagesView(messages),
    textAt(answer.prediction),
    answer.entries && entriesView(answer),
    answer.note > 0 && el("div", { className: "reasons" }, textAt(answer.note)),
    reasonsView(answer),
    (answer.ratings || answer.comments > 0) && el("div", { className: "reasons" },
      el("b", {}, `People: ${(answer.ratings ?? []).map(([rater, given]) => `${given} (${report.texts[rater]})`).join(", ")}`),
      textAt(answer.comments)),
    answer.reasoning > 0 && folding("Reasoning", textAt(answer.reasoning)),
    answer.prompt && folding("The exact prompt", promptView(answer.prompt)),
    !isWhole && note(`The whole texts are in ${run.folder}/items.jsonl`));
}

// A later turn shows only what is new in it, since the turns before it stand above.
function turnView({ item, answers }, before, runs, table) {
  const newMessages = (answer) => (answer.conversation ?? []).slice(before ? -1 : 0);
  const isShared = new Set(answers.map((answer) => JSON.stringify(newMessages(answer)))).size === 1;
  const isListed = (role, place) => answers.some(({ entries }) => entries && (role === "checklist" || entries.some(([, own]) => own === place)));
  const isNew = (role, place) => role === "baseline" || !before?.item.fields.some((field) => field[0] === role && field[1] === place);
  const fields = item.fields.filter(([role, place]) => place > 0 && isNew(role, place) && !isListed(role, place));
  return [
    el("div", { className: "shared" },
      Boolean(item.turn) && item.turns.length > 1 && el("h3", {}, `Turn ${item.turn}`),
      isShared && messagesView(newMessages(answers[0])),
      fields.map(([role, place]) => el("div", { className: "field" }, el("span", { className: "faint" }, spaced(role)), textAt(place))),
      item.suspect && note(`⚠ A suspect item: ${item.suspect.reason}.`, "warn")),
    el("div", { className: "cards" }, runs.map((run) => el("div", { className: "column" },
      answers.filter((answer) => answer.run === run).map((answer) => card(answer, table, isShared ? [] : newMessages(answer)))))),
  ];
}

function pictureView({ picture, id }) {
  const image = () => el("img", { src: `data:image/jpeg;base64,${picture}`, alt: `The picture of item ${id}` });
  return el("button", { className: "picture", title: "Enlarge", onclick: () => openDialog(image()) }, image());
}

function itemView({ turns, runs }, table) {
  const { item } = turns[0];
  const link = el("a", { className: "link", href: addressOf({ item: item.id }), title: "A link to this item" }, item.id);
  link.onclick = () => (openItems({ item: item.id }), false);
  return el("article", {},
    el("p", { className: "faint" }, link, item.labels.filter(([group]) => group !== "turn").map(([, label]) => ` · ${spaced(label)}`)),
    Boolean(item.picture) && pictureView(item),
    el("div", { className: "columns", tabIndex: runs.length > 1 ? 0 : -1 },
      el("div", { className: "turns", style: `--columns: ${runs.length}` }, turns.map((turn, n) => turnView(turn, turns[n - 1], runs, table)))));
}
