// Which items a view shows, in what order, and how many each choice of a filter would give.
const ACCENTS = /[\u0300-\u036f]/g;
const BETWEEN_WORDS = "[\\s!-/:-@[-`{-~\\u00a0-\\u00bf\\u2000-\\u206f\\u3000-\\u303f\\uff01-\\uff0f\\uff1a-\\uff1f]";

function folded(content) {
  return content.toLowerCase().normalize("NFD").replace(ACCENTS, "").normalize("NFC").replaceAll("đ", "d");
}

const FORMS_OF_LETTERS = new Map();
for (const [first, last] of [[0x41, 0x52f], [0x1e00, 0x1eff]]) {
  for (let code = first; code <= last; code++) {
    const letter = String.fromCharCode(code);
    if (/\p{L}/u.test(letter)) FORMS_OF_LETTERS.set(folded(letter), (FORMS_OF_LETTERS.get(folded(letter)) ?? "") + letter);
  }
}

// Case, accents and punctuation do not matter, so that "doi" finds "đói". The query is made loose, rather than every
// text plain, because that would take a second.
function searchFor(query) {
  const loose = (letter) => (FORMS_OF_LETTERS.has(letter) ? `[${FORMS_OF_LETTERS.get(letter)}][\\u0300-\\u036f]*`
    : /\p{Script=Han}/u.test(letter) ? `${letter}${BETWEEN_WORDS}{0,2}` : letter);
  const words = folded(query).match(/[\p{L}\p{M}\p{N}]+/gu);
  const source = words?.map((word) => [...word].map(loose).join("")).join(`${BETWEEN_WORDS}{0,9}`);
  const pattern = source && new RegExp(source);
  const inText = (content) => (pattern ? pattern.test(content) : content.includes(query));
  const known = new Map();
  const at = (place) => place && (known.get(place) ?? known.set(place, inText(report.texts[place])).get(place));
  const inParts = (parts) => parts && parts.some(([, place]) => at(place));
  return {
    query,
    inItem: (item) => inText(item.unit) || item.labels.some(([, label]) => inText(label)) || item.fields.some(([, place]) => at(place)),
    inAnswer: (answer) => inText(answer.status) || [answer.prediction, answer.note, answer.comments].some(at)
      || inParts(answer.verdicts) || inParts(answer.conversation),
  };
}

function lead(table, item, [a, b]) {
  return (mean(scoresOf(item.answers[a])) - mean(scoresOf(item.answers[b]))) * (table.higher_is_better ? 1 : -1);
}

function outcomeOf(gap) {
  return Number.isNaN(gap) ? "unscored" : Math.abs(gap) < 1e-9 ? "tie" : gap > 0 ? "win" : "loss";
}

// Each gives a key from an item's answers. The highest key comes first, and an item that has none last.
const ORDERS = {
  "Most disagreement": (answers) => {
    const scores = scoresOf(answers), centre = mean(scores);
    return mean(scores.map((score) => (score - centre) ** 2));
  },
  "Furthest from people": (answers) => mean(answers.filter((own) => own.ratings && own.score != null).map((own) => Math.abs(own.score - mean(own.ratings)))),
  "Lowest score": (answers) => -mean(scoresOf(answers)),
  "Highest score": (answers) => mean(scoresOf(answers)),
  "The data's order": () => 0,
};

function orderOf(table, view) {
  const usual = table.runs.length > 1 || table.answers[0].length > table.items.length ? "Most disagreement" : "Lowest score";
  return Object.hasOwn(ORDERS, view.order) ? view.order : usual;
}

let lastSearch;

function filter(table, view) {
  const { runs, sideBySide } = chosenRuns(table, view);
  const query = view.q.trim();
  const search = query && (lastSearch = lastSearch?.query === query ? lastSearch : searchFor(query));
  const counts = { status: new Map(), score: new Map(), group: new Map(), outcome: new Map(), run: new Map() };
  const count = (kind, values) => new Set(values).forEach((value) => counts[kind].set(value, (counts[kind].get(value) ?? 0) + 1));
  const hasStatus = (answer) => !view.status || answer.status === view.status;
  const hasScore = (answer) => !view.score || answer.point === view.score;
  const found = [];
  for (const item of table.items) {
    if (view.suspect && !item.suspect) continue;
    const all = [...new Set(runs)].flatMap((run) => item.answers[run]);
    const searched = !search || search.inItem(item) ? all : all.filter(search.inAnswer);
    const answers = searched.filter((answer) => hasStatus(answer) && hasScore(answer));
    const gap = sideBySide && lead(table, item, runs);
    const inGroup = !view.group || item.groups.includes(view.group);
    const hasOutcome = !sideBySide || !view.outcome || outcomeOf(gap) === view.outcome;
    // Each filter's counts go by all the other filters.
    if (inGroup && hasOutcome) {
      count("status", searched.filter(hasScore).map((answer) => answer.status));
      count("score", searched.filter(hasStatus).map((answer) => answer.point));
      count("run", answers.map((answer) => answer.run));
    }
    if (!answers.length) continue;
    if (hasOutcome) count("group", item.groups);
    if (inGroup && sideBySide) count("outcome", [outcomeOf(gap)]);
    if (!inGroup || !hasOutcome) continue;
    const key = view.order ? ORDERS[orderOf(table, view)](all) : sideBySide ? Math.abs(gap) : view.suspect ? -item.suspect.rank : ORDERS[orderOf(table, view)](all);
    found.push({ item, answers: sideBySide || !(view.status || view.score) ? all : answers, key: Number.isNaN(key) ? -Number.MAX_VALUE : key });
  }
  return { found: found.sort((a, b) => b.key - a.key), counts, runs, sideBySide };
}
