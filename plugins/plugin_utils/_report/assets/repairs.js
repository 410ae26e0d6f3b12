// The repairs: one node's history, and the nodes and parts that fail most.

function span(seconds) {
  if (seconds < 2 * 3600) return `${Math.ceil(seconds / 60)} min`;
  return seconds < 48 * 3600 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

const secondsOut = (node) => node.repairs.reduce((sum, each) => sum + each.seconds_out, 0);

function historyView(node) {
  const part = (each) => `${each.address}: serial ${each.serial ?? "not known"}, ${each.seat ?? "seat not known"}`;
  const entry = (each) => html("div", { class: `finding ${["open", "handed over"].includes(each.state) ? "failed" : "note"}` },
    html("b", {}, each.faults.join("; ") || "Retest"), " ", html("span", { class: "muted" }, when(each.began)),
    each.parts.length ? html("code", {}, each.parts.map(part).join("\n")) : null,
    html("p", {}, `${each.remedies.join(", then ") || "No remedy"}; ${each.state}; ${span(each.seconds_out)} out of service`));
  return node.repairs.length ? [html("h3", {}, "Repairs"), abridged(html("div"), node.repairs, 3, entry)] : null;
}

function repairsView(nodes, offenders, link) {
  const repaired = nodes.filter((node) => node.repairs.length)
    .sort((a, b) => b.repairs.length - a.repairs.length || secondsOut(b) - secondsOut(a));
  if (!repaired.length) return null;
  const row = (node) => [link(node), node.repairs.length, span(secondsOut(node)), node.repairs[0].faults[0], node.repairs[0].state];
  return [
    html("h2", {}, `Repairs: ${plural(repaired.length, "node")}, ${span(repaired.reduce((sum, node) => sum + secondsOut(node), 0))} out of service`),
    table(["Node", "Faults", "Out of service", "Last fault", "Now"], repaired.map(row)),
    offenders.length ? [
      html("h3", {}, "Parts that have failed more than once"),
      table(["Serial", "Faults", "Out of service", "Where"],
        offenders.map((each) => [each.serial, each.faults, span(each.seconds_out), each.places.join("; then ")])),
    ] : null,
  ];
}
