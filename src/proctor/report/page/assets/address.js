// The address says all that is shown, so that a link, Back and Forward restore it.

const FILTERS = ["a", "b", "find", "show", "with", "in", "order"];
const CLOSED = { task: "", run: "", beside: "", attempt: "" };

const readData = (page) => JSON.parse(page.querySelector("#data").textContent);
let data = readData(document);

/**
 * What to show. `asked` is the address as given, `valid` is the part of it that this page has,
 * and `missing` holds a message for each other part.
 */
let view = null;

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const asked = Object.fromEntries(["board", ...FILTERS, ...Object.keys(CLOSED)].map((key) => [key, given.get(key) ?? ""]));
  const hasTask = ({ ids }) => ids.includes(asked.task);
  const hasRun = ({ runs }) => runs.some(({ aliases }) => aliases.includes(asked.run || asked.in || asked.a));
  const hasTitle = ({ title }) => title === asked.board;
  // A run is surer than a title, which can pass to another leaderboard as runs are added.
  const tests = [(one) => hasRun(one) && (!asked.task || hasTask(one)), hasTitle, hasTask, hasRun];
  const board = tests.map((test) => data.boards.find(test)).find(Boolean) ?? data.boards[0];
  if (!board) return null;

  const [missing, valid] = [[], { ...asked }];
  const known = (key, what, found) => {
    if (asked[key] && !found) missing.push(`There is no ${what} “${asked[key]}” here.`);
    if (!found) valid[key] = "";
    return found || null;
  };
  const runOf = (key) => known(key, "run", board.runs.find(({ aliases }) => aliases.includes(asked[key])));
  const choice = (key, values) => known(key, "filter", values.includes(asked[key]) && asked[key]) ?? "";
  known("board", "leaderboard", data.boards.some(hasTitle));
  const [a, b, within, run, beside] = ["a", "b", "in", "run", "beside"].map(runOf);
  const pair = a && b && a !== b ? [a, b] : null;
  const task = known("task", "task", hasTask(board) && asked.task);
  const found = { asked, valid, board, missing, a, b, pair, task, beside, runs: pair ?? board.runs };
  found.within = found.runs.includes(within) ? within : null;
  found.run = run ?? found.within ?? found.runs[0];
  found.show = choice("show", showOptions(pair).map(([value]) => value));
  found.kind = choice("with", data.kinds);
  found.order = choice("order", ["hardest", "easiest"]);
  const attempts = task && found.run.cells[board.ids.indexOf(task)][3];
  found.attempt = task && known("attempt", "attempt", attempts[asked.attempt - 1] && +asked.attempt);
  return found;
}

/** The address of this view with some changes. It leaves out what is empty or missing. */
function link(changes) {
  const entries = Object.entries({ ...view.valid, board: view.board.title, ...changes });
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
