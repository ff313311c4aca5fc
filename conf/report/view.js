// What is being shown lives in the address, so that a link opens it and Back works. The address has names and keys,
// and never places, because those change when the report is built again.
const USUAL_VIEW = { table: "", runs: "", status: "", score: "", group: "", q: "", order: "", a: "", b: "", outcome: "", suspect: "", item: "" };
const BETWEEN_NAMES = "\n";

function currentView() {
  return { ...USUAL_VIEW, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
}

function addressOf(view) {
  return `#${new URLSearchParams(Object.entries({ ...view, table: view.table || shown.table.key }).filter(([, value]) => value !== ""))}`;
}

// `replaces` is for the further letters of a search, which are not steps to go back through.
function setView(changes, replaces = false) {
  const view = { ...currentView(), ...changes };
  if (!view.a || !view.b) view.outcome = "";
  history[replaces ? "replaceState" : "pushState"](null, "", addressOf(view));
  render();
}

// Shows exactly the items behind a part of a chart.
function openItems(changes) {
  setView({ ...USUAL_VIEW, ...changes });
  goTo("answers");
}

function goTo(section) {
  document.getElementById(section).focus({ preventScroll: true });
  document.getElementById(section).scrollIntoView();
}

function namesOf(table, places) {
  return places.map((place) => table.runs[place].name).join(BETWEEN_NAMES);
}

// Side by side, `sides` has each of the two systems' runs, one for each seed.
function chosenRuns(table, view) {
  const sides = [view.a, view.b].map((name) => table.systems.find((system) => system.name === name)?.runs);
  if (sides.every(Boolean)) return { runs: [...new Set(sides.flat())], sides };
  const names = view.runs.split(BETWEEN_NAMES);
  return { runs: table.runs.flatMap((run, place) => (!view.runs || names.includes(run.name) ? [place] : [])) };
}

// What an address names that this report does not have.
function unknownIn(table, view) {
  const runs = view.runs === "none" ? [] : view.runs.split(BETWEEN_NAMES);
  return [
    view.table !== table.key && view.table,
    ...runs.filter((name) => !table.runs.some((run) => run.name === name)),
    ...[view.a, view.b].filter((name) => !table.systems.some((system) => system.name === name)),
    !table.turnsById.has(view.item) && view.item,
  ].filter(Boolean);
}
