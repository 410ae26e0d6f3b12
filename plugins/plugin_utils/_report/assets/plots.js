// Bandwidth plots. Every axis starts at zero, and a simulated figure says so in its caption and its tooltip.

const PLOT = { width: 340, height: 190, left: 36, right: 12, top: 14, bottom: 36 };
const MOST_BARS = 14;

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
    svg("svg", { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "group", "aria-label": title },
      grid, draw({ x, y, base, label, span: right - PLOT.left }), floor ? across("floor", floor) : null,
      svg("text", { class: "small middle", x: PLOT.width / 2, y: PLOT.height - 5 }, axis + (floor ? `; dashes: floor of ${floor}` : ""))));
}

// Each of the worst results has a bar that opens its node, and one band stands for all the others.
function barPlot(title, axis, group, results, floor, caption) {
  const sorted = [...results].sort((a, b) => (a.value ?? -1) - (b.value ?? -1));
  if (!sorted.length) return null;
  const count = sorted.length > MOST_BARS + 4 ? MOST_BARS : sorted.length;
  const [bars, rest] = [sorted.slice(0, count), sorted.slice(count)];
  const places = bars.length + (rest.length ? 6 : 0);
  const figure = plot(title, axis, group.simulated, sorted.map((each) => each.value ?? 0), floor, ({ x, y, base, span }) => {
    const width = Math.min((span / places) * 0.75, 30);
    const bar = (each, index) => {
      const centre = x(index, places);
      const text = `${each.name}: ${each.value == null ? "failed" : gbs(each.value, group.simulated)}`;
      const top = each.value == null ? base - 16 : Math.min(y(each.value), base - 3);
      const tone = each.value == null ? "failed" : each.slow ? "degraded" : "accent";
      const shapes = [svg("title", {}, text), svg("rect", { class: `mark ${tone}`, x: centre - width / 2, y: top, width, height: base - top }),
        each.value == null && svg("text", { class: "cross middle", x: centre, y: base - 4 }, "✕")];
      return each.node ? svg("a", { ...linkTo(each.node), "aria-label": text, tabindex: tone === "accent" ? -1 : 0 }, shapes) : svg("g", {}, shapes);
    };
    if (!rest.length) return bars.map(bar);
    const [left, right] = [x(bars.length, places) - width / 2, x(places - 1, places) + width / 2];
    const [low, high] = [rest[0].value ?? 0, rest.at(-1).value ?? 0];
    return [bars.map(bar),
      svg("path", { class: "band", d: `M${left} ${base}V${y(low)}L${right} ${y(high)}V${base}Z` },
        svg("title", {}, `From ${gbs(low, group.simulated)} to ${gbs(high, group.simulated)}`)),
      svg("text", { class: "middle", x: (left + right) / 2, y: base - 6 }, `${rest.length} more`)];
  });
  const failed = sorted.filter((each) => each.value == null).length;
  figure.append(html("p", { class: "muted" }, [caption, failed && `✕ ${failed} failed.`].filter(Boolean).join(" ")));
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

const listed = (names) => names.slice(0, 5).join(", ") + (names.length > 5 ? ` and ${names.length - 5} more` : "");

function verdictView(group, nodes, nodeOf) {
  const blamed = group.nodes.flatMap((name) => nodes[name].findings.filter((each) => each.severity !== "note").map((each) => ({ ...each, name })));
  const line = ([summary, some]) => html("div", { class: `finding verdict ${some[0].severity}` }, html("b", {}, summary),
    abridged(html("div", { class: "links" }), [...new Set(some.map((each) => each.name))], 6, (name) => (nodeOf(name) ? nodeLink(nodeOf(name)) : html("span", {}, name))));
  if (blamed.length) return [...groupBy(blamed, (each) => each.summary)].map(line);
  return html("p", { class: "verdict" }, group.findings.length ? "No single node is at fault." : "No node stands out.");
}

function scalePlot(group, nodes, lines) {
  const figure = linePlot("Scale-out", "nodes", group, group.scale.map((step) => step.nodes), lines, group.floors.across);
  const whole = group.scale.at(-1)?.nodes === group.nodes.length;
  const left = group.scale.length && !whole ? group.nodes.filter((name) => nodes[name].untested?.scale ?? nodes[name].findings.length) : [];
  const remark = left.length ? html("p", { class: "muted left-out" }, `Scale-out ran without ${listed(left)}.`) : null;
  if (figure && remark) figure.append(remark);
  return figure ?? remark;
}

function groupView(group, nodes, nodeOf) {
  const having = (...checks) => group.nodes.filter((name) => nodes[name].findings.some((each) => checks.includes(each.check)));
  const [within, across] = [having("bandwidth", "collective"), having("slow-node")];
  const caption = (names, sound) => (names.length ? `At fault: ${listed(names)}.` : sound);
  const alone = group.nodes.filter((name) => nodes[name].busbw != null || within.includes(name))
    .map((name) => ({ name, node: nodeOf(name), value: nodes[name].busbw, slow: within.includes(name) }));
  const pairs = group.rounds.flat().map((pair) => (
    { name: pair.nodes.join(" + "), node: nodeOf(pair.nodes.find((name) => across.includes(name)) ?? pair.nodes[0]), value: pair.busbw, slow: pair.slow }));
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
    verdictView(group, nodes, nodeOf),
    group.findings.map(findingView),
    html("div", { class: "plots" },
      barPlot("Within each node", "nodes, slowest first", group, alone, group.floors.node, caption(within, "No node is slow by itself.")),
      linePlot("By message size", "bytes, on the median node", group, group.curve.map(([size]) => sizeName(size)), curve, null),
      barPlot("Between pairs", `pairs of ${plural(group.rounds.length, "round")}, slowest first`, group, pairs, group.floors.across, caption(across, "No one node slows its partners.")),
      scalePlot(group, nodes, lines)),
    rows.length ? table(["Nodes", `Over ${group.network}`, "Efficiency against 2 nodes", "Over TCP", "Gain over TCP"], rows) : null,
  ];
}

function bandwidthView(cluster) {
  const { validation } = cluster;
  const members = new Map(report.nodes.filter((node) => cluster.isHosts || node.cluster === cluster.name).map((node) => [cluster.isHosts ? node.name : node.node, node]));
  const skipped = groupBy(Object.entries(validation.nodes).filter(([, node]) => node.skipped), ([, node]) => node.skipped);
  return html("section", { class: "bandwidth" },
    html("h2", {}, `All-reduce bus bandwidth in ${cluster.name} `, html("span", { class: "muted" }, when(validation.taken))),
    [...skipped].map(([reason, nodes]) => html("p", { class: "muted" }, `${plural(nodes.length, "node")} not tested: ${reason}.`)),
    validation.groups.map((group) => groupView(group, validation.nodes, (name) => members.get(name))));
}
