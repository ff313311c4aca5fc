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
// text plain, because that would take a second. A number matches only as a whole.
function termFor(term) {
  const loose = (letter) => (FORMS_OF_LETTERS.has(letter) ? `[${FORMS_OF_LETTERS.get(letter)}][\\u0300-\\u036f]*`
    : /\p{Script=Han}/u.test(letter) ? `${letter}${BETWEEN_WORDS}{0,2}` : letter);
  const words = folded(term).match(/[\p{L}\p{M}\p{N}]+/gu);
  const source = words?.map((word) => (/^\d+$/.test(word) ? `(?<!\\d)${word}(?!\\d)` : [...word].map(loose).join(""))).join(`${BETWEEN_WORDS}{0,9}`);
  const pattern = source && new RegExp(source);
  const inText = (content) => (pattern ? pattern.test(content) : content.includes(term));
  const known = new Map();
  const at = (place) => place && (known.get(place) ?? known.set(place, inText(report.texts[place])).get(place));
  const inParts = (parts) => parts && parts.some(([, place]) => at(place));
  return {
    inItem: (item) => (/^\d+$/.test(term) ? item.id === term : inText(item.id)) || item.labels.some(([, label]) => inText(label)) || inParts(item.fields),
    inAnswer: (answer) => inText(answer.status) || [answer.prediction, answer.note, answer.comments, answer.grade].some(at)
      || [answer.verdicts, answer.conversation, answer.entries].some(inParts),
  };
}

// Every word must be in the item or in the answer, in any order. Words in quotation marks must stand together.
function searchFor(query) {
  const terms = (query.match(/"[^"]+"|\S+/g) ?? []).map((term) => termFor(term.replace(/^"(.+)"$/, "$1")));
  const among = (item, answers) => {
    const lacking = terms.filter((term) => !term.inItem(item));
    return answers.filter((answer) => lacking.every((term) => term.inAnswer(answer)));
  };
  return { query, among };
}

function lead(table, item, sides) {
  const [a, b] = sides.map((runs) => mean(scoresOf(runs.flatMap((run) => item.answers[run]))));
  return (a - b) * (table.higher_is_better ? 1 : -1);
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
  "Furthest from people": (answers) => Math.max(-1, ...answers.filter((own) => own.ratings && own.score != null)
    .map((own) => Math.abs(own.score - mean(own.ratings.map(([, given]) => given))))),
  "Lowest score": (answers) => -mean(scoresOf(answers)),
  "Highest score": (answers) => mean(scoresOf(answers)),
  "The data's order": () => 0,
};

function orderOf(table, view) {
  const usual = table.runs.length > 1 || table.answers[0].length > table.items.length ? "Most disagreement" : "Lowest score";
  return Object.hasOwn(ORDERS, view.order) ? view.order : usual;
}

let lastSearch;

// A conversation is found by any of its turns, and is shown whole.
function filter(table, view) {
  const { runs, sides } = chosenRuns(table, view);
  const query = view.q.trim();
  const search = query && (lastSearch = lastSearch?.query === query ? lastSearch : searchFor(query));
  const counts = { status: new Map(), score: new Map(), group: new Map(), outcome: new Map(), run: new Map() };
  const hasStatus = (answer) => !view.status || answer.status === view.status;
  const hasScore = (answer) => !view.score || pointsOf(answer).includes(view.score);
  const pointsOf = (answer) => (table.of_pairs && answer.score != null ? [answer.point, `${Math.round(4 * answer.score) / 4}`] : [answer.point]);
  const answersTo = (item) => runs.flatMap((run) => item.answers[run]);
  const found = [];
  for (const [id, turns] of table.turnsById) {
    if (view.item && id !== view.item) continue;
    const seen = Object.fromEntries(Object.keys(counts).map((kind) => [kind, []]));
    const matches = [];
    for (const item of turns) {
      if (view.suspect && !item.suspect) continue;
      const all = answersTo(item);
      const searched = search ? search.among(item, all) : all;
      const answers = searched.filter((answer) => hasStatus(answer) && hasScore(answer));
      const gap = sides && lead(table, item, sides);
      const inGroup = !view.group || item.groups.includes(view.group);
      const hasOutcome = !sides || !view.outcome || outcomeOf(gap) === view.outcome;
      // Each filter's counts go by all the other filters.
      if (inGroup && hasOutcome) {
        seen.status.push(...searched.filter(hasScore).map((answer) => answer.status));
        seen.score.push(...searched.filter(hasStatus).flatMap(pointsOf));
        seen.run.push(...answers.map((answer) => answer.run));
      }
      if (!answers.length) continue;
      if (hasOutcome) seen.group.push(...item.groups);
      if (inGroup && sides) seen.outcome.push(outcomeOf(gap));
      if (!inGroup || !hasOutcome) continue;
      const key = view.order ? ORDERS[orderOf(table, view)](all) : sides ? Math.abs(gap) : view.suspect ? -item.suspect.rank : ORDERS[orderOf(table, view)](all);
      matches.push({ answers, key: Number.isNaN(key) ? -Number.MAX_VALUE : key });
    }
    for (const [kind, values] of Object.entries(seen)) for (const value of new Set(values)) counts[kind].set(value, (counts[kind].get(value) ?? 0) + 1);
    if (!matches.length) continue;
    const isNarrowed = !sides && (view.status || view.score);
    const columns = isNarrowed ? runs.filter((run) => matches.some(({ answers }) => answers.some((answer) => answer.run === run))) : runs;
    const shownOf = (item) => (isNarrowed && turns.length === 1 ? matches[0].answers : columns.flatMap((run) => item.answers[run]));
    found.push({ turns: turns.map((item) => ({ item, answers: shownOf(item) })), runs: columns, key: Math.max(...matches.map((match) => match.key)) });
  }
  return { found: found.sort((a, b) => b.key - a.key), counts, runs, sideBySide: Boolean(sides) };
}
