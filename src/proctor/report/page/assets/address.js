// The address says all that is shown, so that a link, Back and Forward restore it.

const FILTERS = ["a", "b", "find", "show", "with", "in", "order"];
const CLOSED = { task: "", run: "", beside: "", attempt: "" };

const readData = (page) => JSON.parse(page.querySelector("#data").textContent);
let data = readData(document);

/** What the address asks for, as far as the page has it. `missing` says what it does not have. */
let view = null;

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const asked = Object.fromEntries(["board", ...FILTERS, ...Object.keys(CLOSED)].map((key) => [key, given.get(key) ?? ""]));
  const hasTask = ({ ids }) => ids.includes(asked.task);
  const hasRun = ({ runs }) => runs.some(({ aliases }) => aliases.includes(asked.run || asked.in || asked.a));
  const tests = [({ title }) => title === asked.board, (one) => hasTask(one) && hasRun(one), hasTask, hasRun];
  const board = tests.map((test) => data.boards.find(test)).find(Boolean) ?? data.boards[0];
  if (!board) return null;

  const missing = [];
  const known = (key, what, found) => {
    if (asked[key] && !found) missing.push(`There is no ${what} “${asked[key]}” here.`);
    return found || null;
  };
  const runOf = (key) => known(key, "run", board.runs.find(({ aliases }) => aliases.includes(asked[key])));
  const choice = (key, values) => known(key, "filter", values.includes(asked[key]) && asked[key]) ?? "";
  known("board", "leaderboard", board.title === asked.board);
  const [a, b, within, run, beside] = ["a", "b", "in", "run", "beside"].map(runOf);
  const pair = a && b && a !== b ? [a, b] : null;
  const task = known("task", "task", hasTask(board) && asked.task);
  const found = { asked, board, missing, a, b, pair, task, beside, runs: pair ?? board.runs };
  found.within = found.runs.includes(within) ? within : null;
  found.run = run ?? found.within ?? found.runs[0];
  found.show = choice("show", showOptions(pair).map(([value]) => value));
  found.kind = choice("with", data.kinds);
  found.order = choice("order", ["hardest", "easiest"]);
  const attempts = task ? found.run.cells[board.ids.indexOf(task)][3] : "";
  found.attempt = known("attempt", "attempt", attempts[asked.attempt - 1] && +asked.attempt);
  return found;
}

/** The address of this view with some changes. An empty value is left out. */
function link(changes) {
  const entries = Object.entries({ ...view.asked, board: view.board.title, ...changes });
  return `#${new URLSearchParams(entries.filter(([, value]) => value))}`;
}

/** The address of a run's attempts at a task. In a comparison, the other run's are beside them. */
function taskLink(task, run, attempt) {
  return link({ task, run: run.label, beside: view.pair?.find((other) => other !== run).label, attempt });
}

function go(address, { replace = false } = {}) {
  if (address !== location.hash) history[replace ? "replaceState" : "pushState"](null, "", address);
  route();
}
