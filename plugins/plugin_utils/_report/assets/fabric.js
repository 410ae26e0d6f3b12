// The fabric: for each group of hosts that share leaves, its leaves above, its hosts below, and the cables between.

const FABRIC = { width: 1100, leaf: 26, drop: 150, host: 12, names: 84, mostHosts: 64, mostGroups: 6 };

function leavesView(group, faultOf) {
  const isFaulty = (host) => host.cables.some(([port]) => faultOf(host.name, port));
  const hosts = group.hosts.length > FABRIC.mostHosts
    ? [...group.hosts.filter(isFaulty), ...group.hosts.filter((host) => !isFaulty(host))].slice(0, FABRIC.mostHosts)
    : group.hosts;
  const plugged = hosts.flatMap((host) => host.cables.filter(([, , leaf]) => leaf));
  // A cable may go to a leaf of another group.
  const leaves = [...new Set([...group.leaves, ...plugged.map(([, , leaf]) => leaf)])];
  const leafOfRail = new Map(hosts.flatMap((host) =>
    host.cables.filter(([port, , leaf]) => leaf && !faultOf(host.name, port)).map(([, rail, leaf]) => [rail, leaf])));
  const x = (index, count) => ((index + 0.5) / count) * FABRIC.width;
  const wide = Math.min(FABRIC.width / leaves.length - 8, 220);
  const cables = hosts.flatMap((host, index) => host.cables.map(([port, rail, leaf, leafPort], at) => {
    const fault = faultOf(host.name, port);
    if (!leaf && !fault) return null;
    const from = x(index, hosts.length) + (at - (host.cables.length - 1) / 2) * Math.min(6, 600 / hosts.length / host.cables.length);
    const target = leaves.indexOf(leaf ?? leafOfRail.get(rail));
    const end = target < 0 ? `L${from} ${FABRIC.drop / 2}` : `L${x(target, leaves.length)} ${FABRIC.leaf}`;
    const where = leaf ? `port ${leafPort} of ${leaf}` : "no switch";
    return { fault, shape: svg("path", { class: `cable${fault ? ` fault ${fault.severity}` : ""}${leaf ? "" : " absent"}`, d: `M${from} ${FABRIC.drop}${end}` },
      svg("title", {}, `${host.name} ${port}: ${where}${fault ? `. ${fault.summary}` : ""}`)) };
  })).filter(Boolean);
  const boxes = leaves.map((leaf, index) => {
    const most = Math.floor(wide / 6.5);
    return svg("g", {}, svg("title", {}, leaf),
      svg("rect", { class: `part ${group.leaves.includes(leaf) ? "accent" : "note"}`, x: x(index, leaves.length) - wide / 2, y: 1, width: wide, height: FABRIC.leaf - 1, rx: 5 }),
      svg("text", { class: "middle", x: x(index, leaves.length), y: 18 }, leaf.length > most ? `…${leaf.slice(1 - most)}` : leaf));
  });
  const machines = hosts.map((host, index) => {
    const half = Math.min(FABRIC.width / hosts.length / 2 - 2, 36);
    const [middle, below] = [x(index, hosts.length), FABRIC.drop + FABRIC.host + 13];
    const place = hosts.length > 10 ? { class: "end", transform: `translate(${middle + 4} ${below - 7}) rotate(-60)` } : { class: "middle", x: middle, y: below };
    return svg("g", {}, svg("title", {}, host.name),
      svg("rect", { class: `part ${isFaulty(host) ? "degraded" : "healthy"}`, x: middle - half, y: FABRIC.drop, width: half * 2, height: FABRIC.host, rx: 3 }),
      svg("text", place, host.name.slice(-16)));
  });
  const height = FABRIC.drop + FABRIC.host + (hosts.length > 10 ? FABRIC.names : 20);
  const shown = hosts.length < group.hosts.length ? `, ${hosts.length} drawn` : "";
  return html("figure", {},
    html("figcaption", {}, `${group.name}: ${plural(group.hosts.length, "host")}${shown}`),
    html("div", { class: "scroll", tabindex: 0 }, svg("svg", { class: "fabric", viewBox: `0 0 ${FABRIC.width} ${height}`, role: "img", "aria-label": `The cables of ${group.name}` },
      cables.sort((a, b) => Boolean(a.fault) - Boolean(b.fault)).map((cable) => cable.shape), boxes, machines)));
}

function fabricView(fabric) {
  const faults = fabric.findings.filter((each) => each.severity !== "note");
  const byPort = new Map(faults.map((each) => [`${each.host} ${each.device}`, each]));
  const faulty = new Set(faults.map((each) => each.host));
  const count = (group) => group.hosts.filter((host) => faulty.has(host.name)).length;
  const groups = [...fabric.groups].sort((a, b) => count(b) - count(a));
  return [
    html("h2", {}, `Cabling: ${plural(faults.length, "fault")} `, html("span", { class: "muted" }, when(fabric.taken))),
    [...groupBy(fabric.unknown, (host) => host.why)].map(([why, hosts]) =>
      html("p", { class: "muted" }, `Not known for ${plural(hosts.length, "host")}: ${why}`)),
    abridged(html("div"), groups, FABRIC.mostGroups, (group) => leavesView(group, (host, port) => byPort.get(`${host} ${port}`))),
    abridged(html("div"), faults, 8, (each) => findingView({ ...each, device: `${each.host} ${each.device}` })),
  ];
}
