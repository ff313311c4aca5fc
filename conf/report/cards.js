// One item, with a card for each answer to it.
function textAt(place, className) {
  return place > 0 && text(report.texts[place] + (cutTexts.has(place) ? " … [cut]" : ""), className);
}

function conversationView(turns) {
  return turns && turns.map(([role, place]) => el("div", { className: `turn ${report.texts[role]}` }, note(report.texts[role]), textAt(place)));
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

function card(answer, table, withConversation) {
  const { score, verdicts } = answer, run = table.runs[answer.run];
  const share = table.points.length ? shareOf(score, table.points[0], table.points.at(-1)) : 0;
  const replies = verdicts && verdicts.map(([about, place]) => [note(report.texts[about]), textAt(place, "faint")]);
  const isWhole = answer.prediction != null && ![answer.prediction, answer.reasoning, ...(verdicts || []).map(([, own]) => own)].some((own) => cutTexts.has(own));
  return el("div", { className: "card" },
    el("span", { className: "score", style: score == null ? "" : shade(share) }, score == null ? "no score" : `${+score.toFixed(2)}`),
    el("p", { className: "faint" }, run.name, answer.status !== "ok" && el("b", { className: "warn" }, ` ${answer.status}`)),
    withConversation && conversationView(answer.conversation),
    textAt(answer.prediction),
    textAt(answer.note, "faint"),
    verdicts && (verdicts.length > 1 || answer.note ? folding(`The judge's ${verdicts.length > 1 ? "replies" : "reply"}`, replies) : replies),
    answer.ratings && note(`people: ${answer.ratings.join(", ")}`, "faint warn"),
    textAt(answer.comments, "faint warn"),
    answer.reasoning > 0 && folding("Reasoning", textAt(answer.reasoning)),
    answer.prompt && folding("The exact prompt", promptView(answer.prompt)),
    !isWhole && note(`The whole texts are in ${run.folder}/items.jsonl`));
}

function itemView({ item, answers }, table) {
  const shared = new Set(answers.map((answer) => JSON.stringify(answer.conversation))).size === 1;
  return el("article", {},
    Boolean(item.picture) && el("img", { src: `data:image/jpeg;base64,${item.picture}`, alt: `The picture of item ${item.id}` }),
    shared && conversationView(answers[0].conversation),
    item.fields.map(([role, place]) => place > 0 && el("div", { className: "field" }, el("span", { className: "faint" }, role), textAt(place))),
    note([item.unit, ...item.labels.filter(([group]) => group !== "turn").map(([, label]) => spaced(label))].join(" · ")),
    item.suspect && note(`A suspect item: ${item.suspect.reason}.`, "faint warn"),
    el("div", { className: "cards" }, answers.map((answer) => card(answer, table, !shared))));
}

// One row for each answer that is shown. An apostrophe keeps a spreadsheet from running text as a formula.
function exportShown(found, table) {
  const roles = table.items[0].fields.map(([role]) => role);
  const whole = (place) => (place == null ? "[left out]" : report.texts[place] + (cutTexts.has(place) ? " [cut]" : ""));
  const cell = (value) => (typeof value === "string" ? `"${value.replace(/^(?='*\s*[=+\-@＝＋－＠])/, "'").replaceAll('"', '""')}"` : value ?? "");
  const rows = found.flatMap(({ item, answers }) => answers.map((answer) => [
    item.unit, ...roles.map((_, n) => whole(item.fields[n]?.[1] ?? 0)), table.runs[answer.run].name, answer.status, answer.score,
    whole(answer.prediction), (answer.verdicts || []).map(([, place]) => whole(place)).join("\n\n"), item.groups.join("; "),
  ]));
  const lines = [["id", ...roles, "run", "status", "score", "prediction", "judge_reply", "groups"], ...rows];
  const content = new Blob(["\ufeff", lines.map((line) => line.map(cell).join()).join("\r\n")], { type: "text/csv" });
  el("a", { href: URL.createObjectURL(content), download: "shown_items.csv" }).click();
}
