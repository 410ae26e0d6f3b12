// The panel for one node.

function nodeView(node, back) {
  const { counts, validation } = node;
  const words = { expected: "expected", bus: "on the bus", driver: "in the driver", allocatable: "allocatable" };
  const counted = Object.keys(words).filter((key) => counts[key] != null).map((key) => `${counts[key]} ${words[key]}`);
  const facts = Object.entries({
    Hardware: node.hardware,
    Machine: node.product,
    Driver: node.driver,
    System: node.os,
    Kernel: node.kernel,
    Cluster: node.cluster,
    Node: node.node !== node.name && node.node,
    Pool: node.pool,
    Teams: node.teams.join(", "),
    Slurm: node.slurm,
    "Can work land here": node.takes_work !== null && [node.takes_work ? "Yes" : "No", ...node.out].join("; "),
    Accelerators: node.hardware && counted.join(", "),
    "Checked through": node.source.join(" and ").replace("ssh", "SSH"),
    "Smoke test": validation?.smoke,
    "All-reduce within the node": validation?.busbw != null && gbs(validation.busbw, validation.simulated),
    "Not validated": validation?.skipped,
  }).filter(([, value]) => value);
  const heading = (text, items) => (items.length ? html("h3", {}, text) : null);
  const differences = node.differences.map((each) => [each.what, each.value, `${each.usual} (${plural(each.peers, "node")})`]);
  return [
    html("div", { class: "heading" },
      html("h2", {}, node.name, badge(node.state, node.state), serviceOf(node) && badge(node.takes_work ? "failed" : "note", serviceOf(node))),
      html("button", { type: "button", class: "small back", click: back }, "Back to the list")),
    html("dl", {}, facts.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value)))),
    node.quarantine?.reason && html("p", {}, `Quarantined for: ${node.quarantine.reason}`),
    node.findings.filter((finding) => finding.severity !== "note").map(findingView),
    node.layout === null
      ? !node.source.includes("ssh") && html("p", { class: "muted" }, "The drawing of the PCI tree and the checks on the devices need SSH.")
      : topologyView(node, report.layouts[node.layout]),
    nodeVersionsView(node),
    historyView(node),
    heading("Differs from its peers", differences),
    differences.length ? table(["In", "Here", "Usual"], differences) : null,
    heading("Pending changes", node.pending),
    abridged(html("ul"), node.pending, 8, (change) => html("li", {}, change)),
    heading("Notes", node.findings.filter((finding) => finding.severity === "note")),
    node.findings.filter((finding) => finding.severity === "note").map(findingView),
  ];
}
