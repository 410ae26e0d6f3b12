// The versions in the fleet and on one node, and what has changed since the snapshot before.

function securityView(each) {
  if (each.security === "vulnerable") return [badge("failed", each.security), ` fixed in ${each.fixed_in}: ${each.bulletins.join(", ")}`];
  return each.security;
}

function supportView(each) {
  if (each.support === "out of support") return [badge("degraded", each.support), each.end_of_life && ` since ${each.end_of_life}`];
  return each.end_of_life ? `until ${each.end_of_life}` : each.support;
}

function titleOf(each) {
  const vendor = each.vendor !== "nvidia" && each.vendor;
  return [each.title, each.model || vendor].filter(Boolean).join(", ");
}

function versionsView() {
  const filter = (name, each, count, label) => (count ? html("button", {
    type: "button",
    class: "small",
    "data-filter": name,
    "data-key": versionKey(each),
    "aria-label": `${plural(count, "node")} ${label} ${versionName(each)}`,
    click: () => { toggle(name, versionKey(each)); jumpTo(byId("nodes")); },
  }, count.toLocaleString("en")) : "0");
  const row = (each) => {
    const off = each.version && filter("off", each, report.nodes.filter((node) => isOff(node, each)).length, "not on");
    const offered = each.offered.join(", ") || (each.security && "not known");
    return [titleOf(each), each.version ?? "not known", filter("on", each, each.nodes, "on"), off, offered, supportView(each), securityView(each)];
  };
  return report.versions.length ? [
    html("h2", {}, "Versions ", html("span", { class: "muted" }, `by what was known on ${report.advisories}`)),
    table(["Component", "Loaded", "Nodes on it", "Nodes off it", "Newest on offer", "Support", "Known vulnerabilities"], report.versions.map(row), 60),
    html("p", { class: "muted" }, 'Later bulletins may exist, and "not known" does not mean safe.'),
  ] : null;
}

function nodeVersionsView(node) {
  const item = (each) => {
    const newer = each.offered.filter((version) => version !== each.version).join(", ");
    const said = [each.version && each.security && [each.security === "not known" && "vulnerabilities ", securityView(each)],
      ["supported", "out of support"].includes(each.support) && [each.support === "supported" && "supported ", supportView(each)],
      newer && `${newer} on offer`].filter(Boolean);
    return html("li", {}, `${titleOf(each)} `, html("b", {}, each.version ?? "not known"), said.map((part, at) => [at ? "; " : ": ", part]));
  };
  return node.versions.length ? [html("h3", {}, "Versions"), html("ul", {}, versionsOf(node).map(item))] : null;
}

function changesView(since) {
  const row = (each) => [each.what, each.from, each.to, nodeLinks(each.nodes.map((place) => report.nodes[place]))];
  const gone = since.gone.length ? [["node", "", "not in this report", abridged(html("div", { class: "links" }), since.gone, 6, (name) => html("span", {}, name))]] : [];
  const rows = [...since.changes.map(row), ...gone];
  return [
    html("h2", {}, "Changes ", html("span", { class: "muted" }, `since the snapshot of ${when(since.taken)}`)),
    rows.length ? table(["In", "Was", "Is", "Nodes"], rows) : html("p", {}, "No node has changed."),
  ];
}
