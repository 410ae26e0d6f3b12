// The fleet: filters, the grid, what needs attention, and each cluster's sections.

const report = JSON.parse(byId("data").textContent);
const MOST_CARDS = 48;
const MOST_OUTLIER_CARDS = 12;
const FILTERS = [
  ...Object.keys(report.summary).map((state) => ({ name: state, tone: state, test: (node) => node.state === state })),
  { name: "failed and taking work", tone: "failed", test: (node) => node.state === "failed" && node.takes_work },
  { name: "taking no work", tone: "note", test: (node) => node.takes_work === false },
  { name: "unlike their peers", tone: "accent", test: (node) => node.differences.length > 0 },
  { name: "with pending changes", tone: "note", test: (node) => node.pending.length > 0 },
];
const HOSTS = { name: "the hosts outside Kubernetes", error: null, validation: report.validation };
const pressed = new Set();
const cells = new Map();
const texts = new Map();
let chosen = null;

function searchText(node) {
  if (!texts.has(node)) {
    const findings = node.findings.flatMap((each) => [each.check, each.summary, each.device, each.evidence]);
    const fields = [node.name, node.node, node.state, node.cluster, node.pool, node.hardware, node.product, node.driver, node.os, node.kernel];
    texts.set(node, [...fields, ...node.out, ...findings, ...node.repairs.flatMap((each) => each.parts.map((part) => part.serial)), ...node.pending].join("\n").toLowerCase());
  }
  return texts.get(node);
}

function choose(node, reveal) {
  cells.get(chosen)?.removeAttribute("aria-current");
  chosen = node;
  cells.get(node)?.setAttribute("aria-current", "true");
  show(byId("detail"), node && nodeView(node, report.layouts));
  const { top } = byId("detail").getBoundingClientRect();
  if (reveal && (top < 0 || top > innerHeight * 0.7)) byId("detail").scrollIntoView({ block: "nearest" });
}

// A sound node that takes work is the rule, and needs no word.
function serviceOf(node) {
  if (node.takes_work === false) return "takes no work";
  return node.takes_work && node.state === "failed" ? "still takes work" : "";
}

function cellView(node, dense) {
  const label = [node.state, serviceOf(node)].filter(Boolean).join(", ");
  const cell = html("button", {
    type: "button",
    class: `cell ${node.state}${node.differences.length ? " differs" : ""}${node.takes_work === false ? " out" : ""}`,
    title: `${node.name}: ${label}`,
    "aria-label": `${node.name}: ${label}`,
    click: () => choose(node, true),
  }, dense
    ? node.state !== "healthy" && GLYPHS[node.state]
    : [html("b", {}, node.name), html("span", {}, `${GLYPHS[node.state]} ${label}`),
      html("span", {}, node.hardware || (node.source.length ? "no accelerator" : "hardware unknown"))]);
  cells.set(node, cell);
  return cell;
}

// In a large fleet only the first outliers keep their names, and the other nodes become squares.
function gridView(nodes) {
  const outliers = nodes.slice(0, MOST_OUTLIER_CARDS).filter((node) => node.state !== "healthy" || node.differences.length);
  const named = nodes.length > MOST_CARDS ? outliers.length : nodes.length;
  return [
    html("div", { class: "cards" }, nodes.slice(0, named).map((node) => cellView(node, false))),
    html("div", { class: "dense" }, nodes.slice(named).map((node) => cellView(node, true))),
  ];
}

const nodeLink = (node) => html("button", { type: "button", class: "link", click: () => choose(node, true) }, node.name);

function nodeLinks(entries) {
  return abridged(html("div", { class: "links" }), [...new Set(entries.map((entry) => entry.node))], 6, nodeLink);
}

// One entry for each fault, however many nodes share it.
function attentionView(nodes) {
  const faults = nodes.flatMap((node) => node.findings.filter((each) => each.severity !== "note").map((each) => ({ ...each, node })));
  const differences = nodes.filter((node) => node.state === "healthy").flatMap((node) => node.differences.map((each) => (
    { node, severity: "accent", summary: `Unlike its peers: ${each.what} ${each.value}`, action: `Most have ${each.usual}.` })));
  const order = ["failed", "unknown", "degraded", "accent"];
  const groups = [...groupBy([...faults, ...differences], (each) => each.summary + each.action).values()]
    .sort((a, b) => order.indexOf(a[0].severity) - order.indexOf(b[0].severity));
  const entry = (group) => html("div", { class: `finding ${toneOf(group[0])}` },
    html("b", {}, group[0].summary), nodeLinks(group), html("p", {}, group[0].action));
  return groups.length ? [html("h2", {}, "What to do"), abridged(html("div"), groups, 8, entry)] : null;
}

function pendingView(nodes) {
  const waiting = nodes.filter((node) => node.pending.length).map((node) => ({ node }));
  const groups = [...groupBy(waiting, ({ node }) => node.pending.join("\n")).values()];
  const entry = (group) => html("div", { class: "finding note" },
    nodeLinks(group), abridged(html("ul"), group[0].node.pending, 3, (change) => html("li", {}, change)));
  return groups.length ? [html("h2", {}, "Pending changes"), abridged(html("div"), groups, 4, entry)] : null;
}

function refresh() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const nodes = report.nodes.filter((node) =>
    (!pressed.size || [...pressed].some((filter) => filter.test(node)))
    && ["cluster", "model"].every((key) => !byId(key).value || node[key] === byId(key).value)
    && words.every((word) => searchText(node).includes(word)));
  show(byId("grid"), nodes.length ? gridView(nodes) : html("p", { class: "muted" }, "No node matches."));
  show(byId("shown"), `${nodes.length.toLocaleString("en")} of ${report.nodes.length.toLocaleString("en")}, outliers first`);
  show(byId("attention"), attentionView(nodes));
  show(byId("pending"), pendingView(nodes));
  choose(nodes.includes(chosen) ? chosen : nodes[0], false);
}

function filterView(filter) {
  const count = report.nodes.filter(filter.test).length;
  const click = (event) => {
    if (!pressed.delete(filter)) pressed.add(filter);
    event.currentTarget.setAttribute("aria-pressed", pressed.has(filter));
    refresh();
  };
  const glyph = filter.tone === "accent" ? "◥" : GLYPHS[filter.tone];
  return html("button", { type: "button", class: filter.tone, "aria-pressed": false, click, ...(count ? {} : { disabled: "" }) },
    html("b", {}, `${glyph} ${count.toLocaleString("en")}`), ` ${filter.name}`);
}

function clusterView(cluster) {
  const tableView = (each) => [html("h3", {}, each.title), table(each.columns, each.rows)];
  return [
    cluster.validation && bandwidthView(cluster),
    cluster.sections.map((each) => html("section", {}, html("h2", {}, `${each.title} in ${cluster.name}`), each.tables.map(tableView))),
  ];
}

function alertsView(cluster) {
  const unread = { severity: "unknown", summary: `Cluster ${cluster.name} could not be read`, evidence: cluster.error, action: "Its nodes show only what SSH saw, or are missing." };
  const shared = (cluster.validation?.groups ?? []).flatMap((group) => group.findings.map((each) => ({ ...each, device: `${group.name} in ${cluster.name}` })));
  return [...(cluster.error === null ? [] : [unread]), ...shared].map(findingView);
}

function start() {
  const total = report.nodes.length;
  const unsound = total - report.summary.healthy;
  const inFabric = [HOSTS, ...report.clusters].some((each) => each.validation?.groups.some((group) => group.findings.length))
    || report.fabric?.findings.some((each) => each.severity !== "note");
  const headline = unsound ? `${unsound.toLocaleString("en")} of ${plural(total, "node")} ${unsound === 1 ? "needs" : "need"} attention`
    : total ? `${plural(total, "node")}, all healthy${inFabric ? ", but the fabric needs attention" : ""}` : "No node was seen";
  show(byId("headline"), headline);
  document.title = `Fleet report: ${headline}`;
  show(byId("byline"), `accel.fleet report, ${when(report.taken)}`);
  show(byId("alerts"), [HOSTS, ...report.clusters].map(alertsView));
  show(byId("states"), FILTERS.map(filterView));
  for (const key of ["cluster", "model"]) {
    const values = [...new Set(report.nodes.map((node) => node[key]).filter(Boolean))].sort();
    show(byId(key), html("option", { value: "" }, `Every ${key}`), values.map((value) => html("option", { value }, value)));
    byId(key).hidden = values.length < 2;
  }
  for (const id of ["search", "cluster", "model"]) byId(id).addEventListener("input", refresh);
  byId("theme").addEventListener("click", () => {
    const { dataset } = document.documentElement;
    const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    dataset.theme = dark ? "light" : "dark";
  });
  show(byId("repairs"), repairsView(report.nodes, report.repeat_offenders, nodeLink));
  show(byId("acceptance"), report.acceptance && acceptanceView(report.acceptance));
  show(byId("fabric"), report.fabric && fabricView(report.fabric));
  show(byId("clusters"), report.validation && bandwidthView(HOSTS), report.clusters.map(clusterView));
  refresh();
}

start();
