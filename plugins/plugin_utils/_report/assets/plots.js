// Bandwidth plots. Every axis starts at zero, and a simulated figure says so in its caption and its tooltip.

const PLOT = { width: 340, height: 190, left: 36, right: 12, top: 14, bottom: 36 };

function plot(title, axis, simulated, values, floor, draw) {
  const highest = Math.max(values.reduce((a, b) => Math.max(a, b), 0), floor ?? 0, 1);
  const unit = 10 ** Math.floor(Math.log10(highest / 5));
  const tick = [1, 2, 5, 10].map((factor) => factor * unit).find((each) => each * 5 >= highest);
  const ticks = Math.ceil(highest / tick);
  const base = PLOT.height - PLOT.bottom;
  const right = PLOT.width - PLOT.right;
  const y = (value) => base - (value / (tick * ticks)) * (base - PLOT.top);
  const x = (index, count) => PLOT.left + ((index + 0.5) / count) * (right - PLOT.left);
  const across = (kind, value) => svg("line", { class: kind, x1: PLOT.left, x2: right, y1: y(value), y2: y(value) });
  const grid = Array.from({ length: ticks + 1 }, (_, index) => [
    across("rule", index * tick),
    svg("text", { class: "small end", x: PLOT.left - 5, y: y(index * tick) + 3 }, +(index * tick).toPrecision(3)),
  ]);
  const label = (text, index, count) => svg("text", { class: "small middle", x: x(index, count), y: base + 13 }, text);
  return html("figure", {},
    html("figcaption", {}, `${title}, GB/s`, simulated && badge("degraded", "simulated")),
    svg("svg", { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": title },
      grid, draw({ x, y, base, label, span: right - PLOT.left }), floor ? across("floor", floor) : null,
      svg("text", { class: "small middle", x: PLOT.width / 2, y: PLOT.height - 5 }, axis + (floor ? `; dashes: floor of ${floor}` : ""))));
}

function barPlot(title, axis, group, results, floor) {
  const sorted = results.filter((each) => each.value != null).sort((a, b) => a.value - b.value);
  if (!sorted.length) return null;
  const figure = plot(title, axis, group.simulated, sorted.map((each) => each.value), floor, ({ x, y, base, span }) => {
    const width = Math.min((span / sorted.length) * 0.75, 30);
    // Bars too thin to see become dots, with the slowest drawn last.
    return sorted.map((each, index) => {
      const [centre, top] = [x(index, sorted.length), y(each.value)];
      const tone = { class: `mark ${each.slow ? "degraded" : "accent"}` };
      const title = svg("title", {}, `${each.name}: ${gbs(each.value, group.simulated)}`);
      return width < 4
        ? svg("circle", { ...tone, cx: centre, cy: top, r: each.slow ? 4 : 1.5 }, title)
        : svg("rect", { ...tone, x: centre - width / 2, y: top, width, height: base - top }, title);
    }).reverse();
  });
  figure.append(html("p", { class: "muted" }, `Slowest: ${sorted[0].name}, ${gbs(sorted[0].value, group.simulated)}`));
  return figure;
}

function linePlot(title, axis, group, labels, series, floor) {
  const values = series.flatMap((line) => line.values).filter((value) => value != null);
  if (!values.length || labels.length < 2) return null;
  return plot(title, axis, group.simulated, values, floor, ({ x, y, label }) => [
    labels.map((text, index) => label(text, index, labels.length)),
    series.map((line) => {
      const points = line.values.flatMap((value, index) => (value == null ? [] : [[x(index, labels.length), y(value), value]]));
      return points.length ? svg("g", { class: line.tone },
        svg("polyline", { class: "trace", points: points.map(([px, py]) => `${px},${py}`).join(" ") }),
        points.map(([cx, cy, value]) => svg("circle", { class: "mark", cx, cy, r: 3 }, svg("title", {}, gbs(value, group.simulated)))),
        svg("text", { x: points[0][0], y: points[0][1] - 7 }, line.name)) : null;
    }),
  ]);
}

function sizeName(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 3);
  return `${Math.round(bytes / 1024 ** power)}${["", "K", "M", "G"][power]}`;
}

function groupView(group, nodes) {
  const alone = group.nodes.map((name) => ({ name, value: nodes[name].busbw, slow: nodes[name].findings.some((f) => f.check === "bandwidth") }));
  const pairs = group.rounds.flat().map((pair) => ({ name: pair.nodes.join(" + "), value: pair.busbw, slow: pair.slow }));
  const lines = [
    { name: group.network, tone: "accent", values: group.scale.map((step) => step.busbw) },
    { name: "TCP", tone: "note", values: group.scale.map((step) => step.tcp) },
  ];
  const curve = [{ name: "", tone: "accent", values: group.curve.map(([, value]) => value) }];
  const marked = (text) => text + (group.simulated ? " (simulated)" : "");
  const rows = group.scale.map((step) => [
    step.nodes,
    gbs(step.busbw, group.simulated),
    step.efficiency == null ? "" : marked(`${Math.round(step.efficiency * 100)}%`),
    step.tcp ? gbs(step.tcp, group.simulated) : "",
    step.tcp && step.busbw ? marked(`${(step.busbw / step.tcp).toFixed(1)} x`) : "",
  ]);
  return [
    html("h3", {}, `${group.name}: ${plural(group.nodes.length, "node")}`),
    group.findings.map(findingView),
    html("div", { class: "plots" },
      barPlot("Within each node", "nodes, slowest first", group, alone, group.floors.node),
      linePlot("By message size", "bytes, on the median node", group, group.curve.map(([size]) => sizeName(size)), curve, null),
      barPlot("Between pairs", `pairs of ${plural(group.rounds.length, "round")}, slowest first`, group, pairs, group.floors.across),
      linePlot("Scale-out", "nodes", group, group.scale.map((step) => step.nodes), lines, group.floors.across)),
    rows.length ? table(["Nodes", `Over ${group.network}`, "Efficiency against 2 nodes", "Over TCP", "Gain over TCP"], rows) : null,
  ];
}

function bandwidthView(cluster) {
  const { validation } = cluster;
  const skipped = groupBy(Object.entries(validation.nodes).filter(([, node]) => node.skipped), ([, node]) => node.skipped);
  return html("section", { class: "bandwidth" },
    html("h2", {}, `All-reduce bus bandwidth in ${cluster.name} `, html("span", { class: "muted" }, when(validation.taken))),
    [...skipped].map(([reason, nodes]) => html("p", { class: "muted" }, `${plural(nodes.length, "node")} not tested: ${reason}.`)),
    validation.groups.map((group) => groupView(group, validation.nodes)));
}
