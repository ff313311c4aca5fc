// What is being shown lives in the address, so that a link opens it and Back works.
const USUAL_VIEW = { table: "", runs: "", status: "", score: "", group: "", q: "", order: "", a: "", b: "", outcome: "", suspect: "" };

function currentView() {
  return { ...USUAL_VIEW, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
}

// `replaces` is for the further letters of a search, which are not steps to go back through.
function setView(changes, replaces = false) {
  const entries = Object.entries({ ...currentView(), ...changes }).filter(([, value]) => value !== "");
  history[replaces ? "replaceState" : "pushState"](null, "", `#${new URLSearchParams(entries)}`);
  render();
}

// Shows exactly the items behind a part of a chart.
function openItems(changes) {
  setView({ ...USUAL_VIEW, table: currentView().table, ...changes });
  document.getElementById("answers").focus();
  document.getElementById("answers").scrollIntoView();
}

function chosenRuns(table, view) {
  const exists = (place) => /^\d+$/.test(place) && +place < table.runs.length;
  if (exists(view.a) && exists(view.b)) return { runs: [+view.a, +view.b], sideBySide: true };
  return { runs: view.runs ? view.runs.split(",").filter(exists).map(Number) : table.runs.map((_, place) => place) };
}
