// The page as a whole: what needs attention, each cluster's sections, and drawing the view that the address holds.

const HOSTS = { name: "the hosts outside Kubernetes", error: null, validation: report.validation, isHosts: true };
const NO_FILTERS = { show: null, on: null, off: null, cluster: null, model: null };
let [shown, drawnFor] = [[], null];

function attentionView(nodes) {
  const visible = new Set(nodes);
  const entries = report.todo.filter((each) => each.nodes.some((place) => visible.has(report.nodes[place])));
  const entry = (each) => {
    const command = each.command && html("code", { class: "command", tabindex: 0 }, each.command);
    return html("div", { class: `finding ${each.severity === "unlike" ? "accent" : toneOf(each)}` },
      html("b", {}, each.fault), each.nodes.length > 1 && html("span", { class: "muted" }, ` ${plural(each.nodes.length, "node")}`),
      nodeLinks(each.nodes.map((place) => report.nodes[place])),
      html("p", {}, each.action, each.afterwards && " Afterwards:"),
      command && html("div", { class: "copyable" }, command, copyButton("Copy", () => command)));
  };
  return entries.length ? [html("h2", {}, "What to do"), abridged(html("div"), entries, 8, entry)] : null;
}

function pendingView(nodes) {
  const groups = [...groupBy(nodes.filter((node) => node.pending.length), (node) => node.pending.join("\n")).values()];
  const entry = (group) => html("div", { class: "finding note" },
    nodeLinks(group), abridged(html("ul"), group[0].pending, 3, (change) => html("li", {}, change)));
  return groups.length ? [html("h2", {}, "Pending changes"), abridged(html("div"), groups, 4, entry)] : null;
}

function hintView(filters, hidden, searching) {
  const clear = html("button", { type: "button", class: "link", click: () => go(NO_FILTERS) }, "Clear the filters");
  const more = searching && hidden ? ` They hide ${plural(hidden, "node")} that the search finds.` : "";
  return filters.length ? [`Filters: ${filters.map((each) => each.name).join("; ")}.${more} `, clear] : null;
}

function showNodes(parts) {
  const [found, filters] = [searched(parts.get("q") ?? ""), filtersOf(parts)];
  shown = found.filter((node) => filters.every((filter) => filter.test(node)));
  show(byId("grid"), shown.length ? gridView(shown) : html("p", { class: "muted" }, "No node matches."));
  show(byId("shown"), `${shown.length.toLocaleString("en")} of ${report.nodes.length.toLocaleString("en")}, outliers first`);
  const absent = strangers(parts.get("q") ?? "");
  const unknown = absent.length ? `This report has no ${absent.join(", ")}. ` : null;
  show(byId("hint"), [unknown, hintView(filters, found.length - shown.length, parts.has("q"))]);
  show(byId("names"), shown.map((node) => node.name).join(","));
  show(byId("attention"), attentionView(shown));
  show(byId("pending"), pendingView(shown));
}

function showControls(parts) {
  if (parts.has("theme")) document.documentElement.dataset.theme = parts.get("theme");
  else delete document.documentElement.dataset.theme;
  for (const [id, name] of [["search", "q"], ["cluster", "cluster"], ["model", "model"]]) {
    if (byId(id).value !== (parts.get(name) ?? "")) byId(id).value = parts.get(name) ?? "";
  }
  for (const button of document.querySelectorAll("[data-filter]")) {
    button.setAttribute("aria-pressed", parts.getAll(button.dataset.filter).includes(button.dataset.key));
  }
}

function refresh() {
  const parts = view();
  showControls(parts);
  // The grid stays as it is while only the node or the theme changes, and with it the focus.
  const selection = addressWith({ node: null, theme: null });
  if (selection !== drawnFor) showNodes(parts);
  drawnFor = selection;
  const node = parts.has("node") ? nodesByKey.get(parts.get("node")) : shown[0];
  byId("grid").querySelector("[aria-current]")?.removeAttribute("aria-current");
  cells.get(node)?.setAttribute("aria-current", "true");
  const back = () => jumpTo(opener?.isConnected ? opener : cells.get(node) ?? byId("nodes"));
  const missing = parts.has("node") && html("p", {}, `This report has no node ${parts.get("node")}.`);
  show(byId("detail"), node ? nodeView(node, back) : missing);
}

function filterView(filter) {
  const count = report.nodes.filter(filter.test).length;
  const glyph = filter.tone === "accent" ? "◥" : GLYPHS[filter.tone];
  const attributes = { type: "button", class: filter.tone, "data-filter": "show", "data-key": filter.key, click: () => toggle("show", filter.key) };
  return html("button", { ...attributes, ...(count ? {} : { disabled: "" }) },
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

function contentsView() {
  const titles = { attention: "What to do", changes: "Changes", versions: "Versions", repairs: "Repairs", acceptance: "Acceptance", fabric: "Cabling", clusters: "Tests and pools" };
  return Object.keys(titles).filter((id) => byId(id).hasChildNodes())
    .map((id) => html("button", { type: "button", class: "link", click: () => jumpTo(byId(id)) }, titles[id]));
}

function start() {
  show(byId("headline"), report.headline);
  document.title = `Fleet report: ${report.headline}`;
  show(byId("byline"), `accel.fleet report, ${when(report.taken)}`);
  show(byId("alerts"), [HOSTS, ...report.clusters].map(alertsView));
  show(byId("states"), FILTERS.map(filterView));
  show(byId("exports"), exportsView(() => shown));
  for (const key of ["cluster", "model"]) {
    const values = [...new Set(report.nodes.map((node) => node[key]).filter(Boolean))].sort();
    show(byId(key), html("option", { value: "" }, `Every ${key}`), values.map((value) => html("option", { value }, value)));
    byId(key).hidden = values.length < 2;
    byId(key).addEventListener("input", () => go({ [key]: byId(key).value, node: null }));
  }
  byId("search").addEventListener("input", () => go({ q: byId("search").value, node: null }, true));
  byId("theme").addEventListener("click", () => {
    const dark = view().has("theme") ? view().get("theme") === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    go({ theme: dark ? "light" : "dark" });
  });
  show(byId("changes"), report.since && changesView(report.since));
  show(byId("versions"), versionsView());
  show(byId("repairs"), repairsView(report.nodes, report.repeat_offenders, nodeLink));
  show(byId("acceptance"), report.acceptance && acceptanceView(report.acceptance));
  show(byId("fabric"), report.fabric && fabricView(report.fabric));
  show(byId("clusters"), report.validation && bandwidthView(HOSTS), report.clusters.map(clusterView));
  show(byId("attention"), attentionView(report.nodes));
  show(byId("contents"), contentsView());
  addEventListener("popstate", refresh);
  NARROW.addEventListener("change", refresh);
  refresh();
  if (view().has("node")) jumpTo(byId("detail"));
}

start();
