// One task in a dialog: the task itself, then one run's attempts at it.

const [ATTEMPT_PIXELS, TASK_PIXELS] = [270, 170]; // The longer side of a picture, at most.
const dialog = $("#task");
let shown = null;

async function loadDetail({ mode, boards }, board, id, run) {
  if (mode === "live") {
    const response = await fetch(`task?${new URLSearchParams({ run: run.label, id })}`);
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }
  if (mode === "private") throw new Error("This page leaves out the tasks' content.");
  const before = boards.slice(0, boards.indexOf(board)).reduce((sum, { ids }) => sum + ids.length, 0);
  const pack = document.querySelectorAll(".pack")[before + board.ids.indexOf(id)];
  const bytes = Uint8Array.from(atob(pack.textContent), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

async function showTask(data, board, id, run) {
  const row = board.ids.indexOf(id);
  const [outcome, , facts] = run.cells[row];
  const key = JSON.stringify([link(board, id, run), outcome, facts]);
  const before = shown;
  shown = { board, id, run, key };
  const chips = board.runs.map((other) => {
    const state = other.cells[row][0];
    const mark = html("i", { class: `mark ${state}`, role: "img", "aria-label": words(state) });
    return html("a", { href: link(board, id, other), "aria-current": other === run }, mark, other.name);
  });
  refill($("#task-runs"), chips);
  $("#task-title").textContent = id;
  $("#previous").disabled = neighbour(-1) === undefined;
  $("#next").disabled = neighbour(1) === undefined;
  if (!dialog.open) dialog.showModal();
  if (key === before?.key) return; // A refresh must not close what the reader has opened.

  const detail = await loadDetail(data, board, id, run).catch((error) => error);
  if (shown?.key !== key) return;
  const summary = html("p", { class: "quiet" }, html("span", { class: `pill ${outcome}` }, words(outcome)), ` ${facts}`);
  if (detail instanceof Error) {
    $("#puzzle").replaceChildren();
    $("#attempts").replaceChildren(summary, html("p", { class: "alert" }, detail.message));
    return;
  }
  const { errors, made } = detail.runs[run.label];
  const alerts = errors.map((text) => html("p", { class: "alert errored" }, text));
  $("#puzzle").replaceChildren(html("h2", {}, "The task"), drawSections(detail.task, detail.exhibits, TASK_PIXELS));
  $("#attempts").replaceChildren(summary, ...alerts, drawSections(made, detail.exhibits, ATTEMPT_PIXELS));
  if (id !== before?.id) $("#task-body").scrollTop = 0;
}

function hideTask() {
  if (!shown) return;
  const href = link(shown.board, shown.id, shown.run);
  shown = null;
  dialog.close();
  $(`#grid [href="${CSS.escape(href)}"]`)?.focus();
}

/** The task before or after this one, among those that the grid's filters let through. */
function neighbour(step) {
  const { ids } = shown.board;
  return ids[grid.rows[grid.rows.indexOf(ids.indexOf(shown.id)) + step]];
}

function turn(step) {
  const id = neighbour(step);
  if (id !== undefined) location.replace(link(shown.board, id, shown.run));
}

const leave = () => location.assign(link(shown.board));

$("#previous").addEventListener("click", () => turn(-1));
$("#next").addEventListener("click", () => turn(1));
$("#close").addEventListener("click", leave);
dialog.addEventListener("click", ({ target }) => target === dialog && leave());
dialog.addEventListener("close", () => shown && !dialog.open && leave());
document.addEventListener("keydown", ({ key, target, altKey }) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (shown && step && !altKey && !target.closest("pre, .scroll, .playback")) turn(step);
});
