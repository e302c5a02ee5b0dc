"use strict";
// Names come from the model, so all text enters the page as text nodes.

const facts = JSON.parse(document.getElementById("facts").textContent);
const { graph, kernels, copies, maps } = facts;
const [view, details, search] = ["view", "details", "search"].map((id) => document.getElementById(id));
const ROW = 22;
const GUTTER = 150;

function fill(element, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (key === "onclick") element.onclick = value;
    else element.setAttribute(key, value);
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const note = (text) => html("p", { class: "note" }, text);
const show = (...children) => details.replaceChildren(html("div", {}, ...children));

const us = (time) => `${time.toFixed(2)} µs`;
function bytes(count) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  return `${+(count / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

// Details.

function drawMap({ sources, ranks, columns, axes }) {
  const highest = new Map();
  sources.forEach((source, i) => highest.set(source, Math.max(highest.get(source) ?? 1, ranks[i])));
  const cells = sources.map((source, i) => {
    const lightness = 85 - (55 * ranks[i]) / highest.get(source);
    const colour = source < 0 ? "#8884" : `hsl(${210 + 137 * source} 65% ${lightness}%)`;
    const [x, y] = [i % columns, Math.floor(i / columns)];
    return svg("rect", { x: 14 * x, y: 14 * y, width: 13, height: 13, fill: colour });
  });
  const plane = axes.map((axis) => `d${axis}`).join(" down and ") + (axes.length ? " across. " : "");
  return [
    svg("svg", { width: 14 * columns, height: (14 * cells.length) / columns, role: "img" }, cells),
    note(`${plane}A hue is a source, and darker lies later in it. Grey is a fill. Lookups are drawn as 0.`),
  ];
}

const explainDecision = ({ reason, advice }) => [
  html("p", {}, `Why: ${reason}`),
  advice && html("p", {}, `Try: ${advice}`),
];

function showNode(node) {
  const map = maps[node.map ?? node.home];
  const edges = (node.opportunities ?? []).map(({ direction, selected, saving_us }) =>
    html("li", {}, `${direction}: ${selected ? "chosen" : "rejected"}; alone it saves ${us(saving_us ?? 0)}`),
  );
  show(
    html("h2", {}, node.name),
    note(`${node.kind}, ${node.type}`),
    node.home !== undefined && note("Its kernel stores it through this map:"),
    map && [html("code", {}, map.text.replaceAll("; ", ";\n")), ...drawMap(map)],
    (node.decisions ?? []).flatMap(explainDecision),
    edges.length > 0 && html("ul", {}, edges),
    facts.symbols.map(({ name, typical }, i) => note(`s${i} is ${name}, taken as ${typical}.`)),
  );
}

const nameOf = (kernel) => kernel.node ?? kernel.name;
const explainGroup = ({ nodes, bound, end }) => [
  nodes.length > 0 && html("p", {}, `Holds: ${nodes.join(", ")}`),
  html("p", {}, `Bound by: ${bound}`),
  html("p", {}, `Ends: ${end}`),
];

function showKernel(kernel) {
  const readers = kernel.readers.map(({ kernel: other, reach, reuse }) =>
    html("li", {}, `Read by ${nameOf(kernels[other])}: ${reach}, with a reuse of ${+reuse.toFixed(1)}`),
  );
  const copy = copies.find((each) => kernels[each.kernel] === kernel);
  show(
    html("h2", {}, nameOf(kernel)),
    note(`${kernel.name}: an estimated ${us(kernel.estimated_us)} and ${bytes(kernel.estimated_bytes)}`),
    html("p", {}, `Live intermediates: ${bytes(kernel.live_bytes)}`),
    kernel.copies?.length > 0 && html("p", {}, `Carries out: ${kernel.copies.join(", ")}`),
    copy ? explainDecision(copy) : explainGroup(kernel),
    readers.length > 0 && html("ul", {}, readers),
  );
}

// Graphs. One row for each node, in the order of the program, with the edges as arcs beside them: unlike
// a drawing in the plane, this stays readable and searchable with thousands of nodes.

function drawGraph(rows, edges) {
  const y = (row) => ROW * (row + 0.5);
  const x = GUTTER - 8;
  const arcs = edges.map(({ from, to, style = "" }) => {
    const bulge = x - Math.min(1.3 * x, 4 + 20 * Math.log2(1 + Math.abs(to - from)) - (style === "rejected" ? 8 : 0));
    return svg("path", { class: style, d: `M${x} ${y(from)}C${bulge} ${y(from)} ${bulge} ${y(to)} ${x} ${y(to)}` });
  });
  const lines = rows.map(({ name, text, select }, row) => {
    const onclick = () => {
      lines.forEach((line, other) => line.classList.toggle("current", other === row));
      arcs.forEach((arc, i) => arc.classList.toggle("near", edges[i].from === row || edges[i].to === row));
      select();
    };
    return html("div", { class: "row", onclick }, name, html("span", { class: "note" }, text));
  });
  const dots = rows.map(({ style = "" }, row) => svg("circle", { class: style, cx: x, cy: y(row), r: 4 }));
  const picture = svg("svg", { width: GUTTER, height: ROW * rows.length }, arcs, dots);
  return html("div", { class: "graph" }, picture, html("div", { class: "rows" }, lines));
}

const copiedNames = new Set(kernels.flatMap((kernel) => kernel.copies ?? []));
const toRow = (node) => ({
  name: node.name,
  text: `${node.kind} ${node.type}`,
  style: node.map === undefined ? "" : copiedNames.has(node.name) ? "copy" : "gone",
  select: () => showNode(node),
});

function drawOpportunities() {
  const edges = graph.flatMap((node, to) =>
    (node.opportunities ?? []).flatMap(({ nodes, selected }) =>
      nodes.map((from) => ({ from, to, style: selected ? "chosen" : "rejected" })),
    ),
  );
  const ends = new Set(edges.flatMap(({ from, to }) => [from, to]));
  const shown = [...graph.keys()].filter((i) => ends.has(i) || graph[i].map !== undefined);
  const rowOf = new Map(shown.map((node, row) => [node, row]));
  return drawGraph(
    shown.map((i) => toRow(graph[i])),
    edges.map((edge) => ({ ...edge, from: rowOf.get(edge.from), to: rowOf.get(edge.to) })),
  );
}

function drawMemory() {
  const top = Math.max(facts.arena_bytes, 1);
  let time = 0;
  const bars = kernels.map((kernel) => {
    const box = { x: time, width: kernel.estimated_us, y: 1 - kernel.live_bytes / top, height: 1 };
    time += kernel.estimated_us;
    const label = svg("title", {}, `${nameOf(kernel)}: ${bytes(kernel.live_bytes)}`);
    return svg("rect", { ...box, class: kernel.kind, onclick: () => showKernel(kernel) }, label);
  });
  const frame = { class: "memory", viewBox: `0 -0.05 ${time || 1} 1.05`, preserveAspectRatio: "none" };
  const peak = kernels.reduce((most, kernel) => Math.max(most, kernel.live_bytes), 0);
  return [
    note(`Live intermediates over an estimated ${us(time)}. They peak at ${bytes(peak)}; the dashed line is the arena, ${bytes(facts.arena_bytes)}.`),
    svg("svg", frame, bars, svg("line", { x1: 0, x2: time, y1: 0, y2: 0 })),
  ];
}

const tabs = {
  Copies: () => [
    note(copies.length ? "The copies that remain, most costly first." : "No copy remains."),
    ...copies.map((copy) => {
      const kernel = kernels[copy.kernel];
      const cost = note(`an estimated ${us(kernel.estimated_us)} and ${bytes(kernel.estimated_bytes)}`);
      const node = graph.find(({ name, map }) => name === copy.node && map !== undefined);
      const onclick = () => (node ? showNode(node) : showKernel(kernel));
      return html("div", { class: "card", onclick }, html("h2", {}, copy.node), cost, explainDecision(copy));
    }),
  ],
  Before: () => [
    note("The model's operations, without its constants. A green ring is movement that is gone; an orange dot is a copy."),
    drawGraph(graph.map(toRow), graph.flatMap((node, to) => node.inputs.map((from) => ({ from, to })))),
  ],
  Opportunities: () => [
    note("Where a tensor could live in another. Green edges were chosen, and dashed ones rejected."),
    drawOpportunities(),
  ],
  After: () => [
    note("The kernels of one run. An edge is a buffer that one writes and a later one uses."),
    drawGraph(
      kernels.map((kernel) => ({
        name: nameOf(kernel),
        text: `${kernel.kind} ${us(kernel.estimated_us)}`,
        style: kernel.kind,
        select: () => showKernel(kernel),
      })),
      kernels.flatMap((kernel, to) => kernel.after.map((from) => ({ from, to }))),
    ),
  ],
  Groups: () => [
    note("What each kernel holds, and why it takes in no more."),
    ...kernels
      .filter(({ kind }) => kind !== "copy")
      .map((kernel) => {
        const cost = note(`${kernel.name}: an estimated ${us(kernel.estimated_us)}`);
        const onclick = () => showKernel(kernel);
        return html("div", { class: "card", onclick }, html("h2", {}, nameOf(kernel)), cost, explainGroup(kernel));
      }),
  ],
  Memory: drawMemory,
};

const buttons = Object.entries(tabs).map(([name, draw]) => {
  const onclick = () => {
    for (const button of buttons) button.setAttribute("aria-pressed", button.textContent === name);
    view.replaceChildren(...draw());
    view.scrollTop = 0;
    show(note("Select a row to see its map and the reason for its fate."));
  };
  return html("button", { onclick }, name);
});

search.onkeydown = (event) => {
  if (event.key !== "Enter") return;
  const rows = [...view.querySelectorAll(".row, .card")];
  const start = rows.findIndex((row) => row.classList.contains("current")) + 1;
  const wanted = search.value.toLowerCase();
  const found = [...rows.slice(start), ...rows].find((row) => row.textContent.toLowerCase().includes(wanted));
  found?.scrollIntoView({ block: "center" });
  found?.click();
};

document.title = `${facts.model} · VTC`;
document.getElementById("title").textContent = facts.model;
document.getElementById("summary").textContent = facts.text.split("\n")[0];
document.getElementById("tabs").append(...buttons);
buttons[copies.length ? 0 : 1].click();
