// The report's data. Texts are kept once, and are referred to by their place in `report.texts`.
const report = JSON.parse(document.getElementById("data").textContent);
const cutTexts = new Set(report.cut);

// Gives each item its answers, by run. Each turn of a conversation is an item, and its `turns` has them all.
// An answer whose texts were left out has no `prediction`.
function unpack(table) {
  if (table.points) return table;
  table.points = [...new Set(table.systems.flatMap((system) => Object.keys(system.distribution)))].map(Number).sort((a, b) => a - b);
  table.turnsById = new Map();
  const nearest = (score) => table.points.reduce((best, point) => (Math.abs(point - score) <= Math.abs(best - score) ? point : best));
  const suspects = new Map(table.suspects.map((suspect, rank) => [suspect.unit, { ...suspect, rank }]));
  for (const item of table.items) {
    item.answers = table.runs.map(() => []);
    item.groups = item.labels.map((label) => label.join(":"));
    item.suspect = suspects.get(item.unit);
    item.turns = table.turnsById.get(item.id) ?? [];
    item.turns.push(item);
    table.turnsById.set(item.id, item.turns);
  }
  table.answers.forEach((rows, run) => {
    for (const [place, score, status, ratings, prediction, note, comments, reasoning, grade, conversation, verdicts, entries, prompt] of rows) {
      const nearestPoint = score == null || !table.points.length ? score : nearest(score);
      const point = score == null ? "none" : table.of_pairs ? outcomeOfPair(score) : `${nearestPoint}`;
      table.isRounded ||= nearestPoint !== score;
      table.items[place].answers[run].push({
        run, score, point, status: report.texts[status], prediction, note, comments, reasoning, grade,
        // To save room, the data has 0 for a list that is absent.
        ratings: ratings || null, conversation: conversation || null, verdicts: verdicts || null, entries: entries || null, prompt: prompt || null,
      });
    }
  });
  return table;
}

function outcomeOfPair(score) {
  return Math.abs(score - 0.5) < 1e-9 ? "tied" : score > 0.5 ? "won" : "lost";
}

function mean(values) {
  return values.reduce((a, b) => a + b, 0) / values.length;
}

function scoresOf(answers) {
  return answers.map((answer) => answer.score).filter((score) => score != null);
}
