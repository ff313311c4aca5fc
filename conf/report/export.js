// The shown answers as CSV, one row for each, with all that its card shows.
function csvOf(found, table) {
  const whole = (place) => (place == null ? "[left out]" : report.texts[place] + (cutTexts.has(place) ? " [cut]" : ""));
  const labelled = (parts, between) => (parts ?? []).map(([label, place]) => (label ? `${whole(label)}: ` : "") + whole(place)).join(between);
  const roles = [...new Set(table.items.flatMap((item) => item.fields.map(([role]) => role)))];
  const columns = {
    run: (answer) => table.runs[answer.run].name,
    status: (answer) => answer.status,
    score: (answer) => answer.score,
    prediction: (answer) => whole(answer.prediction),
    judge_reply: (answer) => labelled(answer.verdicts, "\n\n"),
    groups: (answer, item) => item.groups.join("; "),
  };
  const optional = {
    grade: (answer) => whole(answer.grade ?? 0),
    conversation: (answer) => labelled(answer.conversation, "\n\n"),
    criteria_or_options: (answer) => labelled(answer.entries, "\n"),
    note: (answer) => whole(answer.note ?? 0),
    ratings: (answer) => (answer.ratings ?? []).map(([rater, score]) => `${whole(rater)}: ${score}`).join("; "),
    rater_comments: (answer) => whole(answer.comments ?? 0),
    reasoning: (answer) => whole(answer.reasoning ?? 0),
  };
  const answers = found.flatMap(({ turns }) => turns.flatMap(({ item, answers }) => answers.map((answer) => [answer, item])));
  for (const [name, read] of Object.entries(optional)) if (answers.some(([answer]) => read(answer))) columns[name] = read;
  const rows = answers.map(([answer, item]) => [
    item.unit,
    ...roles.map((role) => whole(item.fields.find(([own]) => own === role)?.[1] ?? 0)),
    ...Object.values(columns).map((read) => read(answer, item)),
  ]);
  // An apostrophe keeps a spreadsheet from running text as a formula.
  const cell = (value) => (typeof value === "string" ? `"${value.replace(/^(?='*\s*[=+\-@＝＋－＠])/, "'").replaceAll('"', '""')}"` : value ?? "");
  return [["id", ...roles, ...Object.keys(columns)], ...rows].map((line) => line.map(cell).join()).join("\r\n");
}

function exportShown(found, table) {
  const csv = csvOf(found, table);
  if (window.top !== window) {
    const reason = "A page inside another, as in MLflow, may not save a file. Copy this text, or download report.html and open it.";
    return openDialog(note(reason, ""), el("textarea", { value: csv, rows: 14, readOnly: true, ariaLabel: "The CSV" }));
  }
  el("a", { href: URL.createObjectURL(new Blob(["\ufeff", csv], { type: "text/csv" })), download: "shown_items.csv" }).click();
}
