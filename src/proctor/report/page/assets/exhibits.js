// Draws a benchmark's sections and their exhibits.

const COLOURS = [
  "#000000", "#1e93ff", "#f93c31", "#4fcc30", "#ffdc00",
  "#999999", "#e53aa3", "#ff851b", "#87d8f1", "#921231",
];
const VERDICT = /^(?:accepted|wrong answer|\w+ error|\w+ limit)(?: \(.*)?$/;

const caption = (tag, label, more) => html(tag, {}, html("b", {}, label), more);

function drawSections(sections, exhibits, pixels) {
  const cards = sections.map(({ title, outcome, exhibits: places }) => {
    const shown = places.map((place) => exhibits[place]);
    const kinds = new Set(shown.map(({ kind }) => kind));
    const isWide = kinds.has("curve") || kinds.has("playback") || !(outcome || kinds.has("picture"));
    const drawn = shown.map((exhibit) => DRAW[exhibit.kind](exhibit, pixels));
    if (kinds.size === 1 && kinds.has("transcript")) drawn.at(-1).open = true; // The reply is all there is to see.
    return html(
      "section",
      { class: `card section ${isWide ? "" : "narrow"}` },
      html("h3", {}, title, outcome && html("span", { class: `pill ${outcome}` }, words(outcome))),
      html("div", { class: "exhibits" }, drawn),
    );
  });
  return html("div", { class: "sections" }, cards);
}

function picture({ label, rows, caption: size }, pixels) {
  const width = Math.max(1, ...rows.map((row) => row.length));
  const fills = COLOURS.map(() => "");
  let crosses = "";
  let lines = "";
  rows.forEach((row, y) => {
    [...row].forEach((cell, x) => {
      const value = parseInt(cell, 20); // A letter is a cell that differs.
      fills[value % 10] += `M${x},${y}h1v1h-1z`;
      if (value > 9) crosses += `M${x + 0.28},${y + 0.28}l.44,.44m0,-.44l-.44,.44`;
    });
  });
  for (let x = 0; x <= width; x++) lines += `M${x},0V${rows.length}`;
  for (let y = 0; y <= rows.length; y++) lines += `M0,${y}H${width}`;
  const side = Math.max(3, Math.min(22, Math.floor(pixels / Math.max(width, rows.length))));
  const box = { viewBox: `0 0 ${width} ${rows.length}`, width: width * side, height: rows.length * side };
  const drawing = svg(
    "svg",
    { ...box, role: "img", "aria-label": `${label}, ${size}` },
    fills.map((d, colour) => (d ? svg("path", { d, fill: COLOURS[colour] }) : null)),
    svg("path", { class: "lines", d: lines }),
    crosses ? ["cross edge", "cross"].map((name) => svg("path", { class: name, d: crosses })) : null,
  );
  return html("figure", { class: "picture" }, caption("figcaption", label, size.replace("x", "×")), drawing);
}

function passage({ kind, label, text }) {
  return html("figure", { class: kind }, caption("figcaption", label), html("pre", {}, text));
}

function transcript({ label, text, length }) {
  const summary = caption("summary", label, `${length.toLocaleString("en")} characters`);
  return html("details", {}, summary, html("pre", {}, text));
}

function listing({ label, columns, rows, figures }) {
  const tone = (text) => (VERDICT.test(text) ? (text.startsWith("accepted") ? "solved" : "wrong") : "");
  const cells = (tag, row) =>
    html("tr", {}, row.map((text, n) => html(tag, { class: figures[n] ? "figure" : tone(text) }, text)));
  const table = html(
    "table",
    {},
    html("thead", {}, cells("th", columns)),
    html("tbody", {}, rows.map((row) => cells("td", row))),
  );
  return html("figure", { class: "listing" }, caption("figcaption", label), html("div", { class: "scroll" }, table));
}

function curve({ label, values, texts }) {
  const known = values.filter((value) => value !== null);
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const x = (step) => 120 + (580 * step) / Math.max(values.length - 1, 1);
  const y = (value) => (high > low ? 130 - (120 * (value - low)) / (high - low) : 70);
  const tick = (at, text) => svg("text", { class: "tick", "text-anchor": "middle", ...at }, text);
  const levels = [...new Set(known.length ? [low, high] : [])].flatMap((value) => [
    svg("path", { class: "rule", d: `M104,${y(value)}H716` }),
    tick({ x: 96, y: y(value) + 4, "text-anchor": "end" }, texts[values.indexOf(value)]),
  ]);
  const every = Math.ceil(values.length / 20);
  const steps = values.flatMap((value, step) => [
    value === null
      ? tick({ x: x(step), y: 152, class: "tick wrong" }, ["✕", svg("title", {}, `Step ${step} failed`)])
      : svg("circle", { cx: x(step), cy: y(value), r: 4 }, svg("title", {}, `Step ${step}: ${texts[step]}`)),
    step % every ? null : tick({ x: x(step), y: 170 }, `${step}`),
  ]);
  const pen = (step) => (values[step - 1] == null ? "M" : "L"); // No line crosses a step that failed.
  const trace = values.map((value, step) => (value === null ? "" : `${pen(step)}${x(step)},${y(value)}`));
  const drawing = svg(
    "svg",
    { viewBox: "0 0 720 176", role: "img", "aria-label": `${label}: ${texts.join("; ")}` },
    levels,
    svg("path", { class: "trace", d: trace.join("") }),
    steps,
  );
  const key = known.length < values.length ? "✕ is a step that failed" : null;
  return html("figure", { class: "curve" }, caption("figcaption", label, key), html("div", { class: "scroll" }, drawing));
}

const DRAW = { picture, prose: passage, code: passage, transcript, listing, curve, playback };
