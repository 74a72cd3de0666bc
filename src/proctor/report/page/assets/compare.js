// Shows a comparison of two runs. The figures come ready made from the code of `proctor compare`.

let compared = null;
let stored = null;

function showComparison() {
  const { board, a, b, pair } = view;
  const runs = [["", "choose a run"], ...runOptions(board.runs)];
  $("#compare").hidden = board.runs.length < 2;
  offer($("#pair").elements.a, runs, a?.label ?? "");
  offer($("#pair").elements.b, runs, b?.label ?? "");
  $("#comparison").hidden = !pair;
  patch($("#pair-hint"), a && a === b && "Choose two different runs.");
  if (!pair) return (compared = null);

  const only = ["only_a", "only_b", "differ"].map((show) => {
    const tasks = [...board.ids.keys()].filter((row) => TASK_TESTS[show](row, pair)).length;
    const text = showOptions(pair).find(([value]) => value === show)[1];
    const href = link({ ...CLOSED, show, find: "", with: "", in: "" });
    return html("a", { href, "aria-current": view.show === show }, `${text}: ${tasks}`);
  });
  patch($("#pair-names"), pair.map((run, n) => html("div", {}, html("b", {}, `${"AB"[n]} `), run.name)));
  patch($("#pair-tasks"), only);
  if (compared?.[0] === a && compared[1] === b) return;
  if (compared?.[0].label !== a.label || compared[1].label !== b.label) patch($("#pair-figures"));
  loadFigures((compared = pair));
}

async function loadFigures(pair) {
  const target = $("#pair-figures");
  let lines;
  if (data.mode === "live") {
    const query = { a: pair[0].label, b: pair[1].label };
    lines = await persist("compare", query, () => compared === pair, (alert) => patch(target, alert));
  } else {
    stored ??= JSON.parse($("#pairs").textContent);
    lines = stored[data.boards.indexOf(view.board)][pair.map((run) => view.board.runs.indexOf(run))];
    lines ??= ["This file has no room for every pair's figures. `proctor compare` and `proctor view` give them."];
  }
  if (lines) patch(target, lines.map((line) => html("div", {}, line)));
}

$("#pair").addEventListener("change", ({ currentTarget: { elements } }) => {
  const [a, b] = [elements.a.value, elements.b.value];
  const isPair = a && b && a !== b;
  const kept = showOptions(isPair).some(([value]) => value === view.show) ? view.show : "";
  go(link({ a, b, in: "", show: isPair && !view.pair ? kept || "differ" : kept }));
});
