// A node's PCI tree: one band for each NUMA node, holding its switches with their accelerators and NICs.

const PART = { width: 70, height: 46, gap: 5, rowHeight: 102 };
// On a phone the rows are shorter, so that the text keeps its size.
const NARROW = matchMedia("(max-width: 640px)");
const perRow = () => (NARROW.matches ? 4 : 8);

// Below a root port, the next bridge is a switch's upstream port. Devices that share it share the switch.
function switchOf(device) {
  return device.bridges.length >= 3 ? device.bridges[1] : "";
}

function topologyParts(node, layout) {
  const faultOf = (names) =>
    node.findings.find((finding) => finding.severity !== "note" && names.includes(finding.device))?.severity;
  const accelerators = layout.accelerators.map((device) => {
    const heat = node.temperatures[device.address];
    const unseen = heat === undefined && node.state !== "healthy" && node.counts.driver !== node.counts.bus;
    const tone = faultOf([device.address]) ?? (unseen ? "unknown" : "healthy");
    return { ...device, tone, label: device.model.toUpperCase(), reading: heat == null ? "" : `${heat} °C` };
  });
  const nics = layout.nics.map((device) => {
    const ports = node.ports.filter((port) => port.address === device.address);
    const up = ports.filter((port) => port.state.startsWith("active"));
    const reading = up.length ? `${up.map((port) => port.rate_gbps).join("+")} Gb/s` : ports.length ? "down" : "";
    const tone = faultOf(ports.map((port) => port.name)) ?? (up.length ? "accent" : "note");
    return { ...device, tone, label: ports[0]?.name.split(":")[0] ?? "NIC", reading };
  });
  return [...accelerators, ...nics];
}

function partView(part, x, y) {
  const middle = x + PART.width / 2;
  return svg("g", { "data-address": part.address },
    svg("title", {}, `${part.model} at ${part.address}`),
    svg("rect", { class: `part ${part.tone}`, x, y, width: PART.width, height: PART.height, rx: 5 }),
    svg("text", { x: middle, y: y + 14, "font-weight": 600 }, part.label.slice(0, 11)),
    svg("text", { class: "small", x: middle, y: y + 27 }, part.address.replace(/^0000:/, "")),
    svg("text", { class: "small", x: middle, y: y + 40 }, part.reading));
}

function branchView(parts, left, y) {
  const step = PART.width + PART.gap;
  const middles = parts.map((_, index) => left + index * step + PART.width / 2);
  const centre = (middles[0] + middles.at(-1)) / 2;
  const wire = (d) => svg("path", { class: "wire", d });
  const name = switchOf(parts[0]);
  const wires = name
    ? [wire(`M${centre} ${y}v10`), middles.map((x) => wire(`M${centre} ${y + 28}v8H${x}v8`))]
    : middles.map((x) => wire(`M${x} ${y}v44`));
  const box = name && svg("g", { class: "switch" },
    svg("title", {}, `PCIe switch at ${name}`),
    svg("rect", { class: "part note", x: centre - 34, y: y + 10, width: 68, height: 18, rx: 4 }),
    svg("text", { class: "small", x: centre, y: y + 23 }, "PCIe switch"));
  return [wires, box, parts.map((part, index) => partView(part, left + index * step, y + 44))];
}

// Keep a switch's devices together, and start a new row when one is full.
function rowsOf(parts) {
  const rows = [[]];
  for (const branch of groupBy(parts, switchOf).values()) {
    for (let start = 0; start < branch.length; start += perRow()) {
      const piece = branch.slice(start, start + perRow());
      if (rows.at(-1).flat().length + piece.length > perRow()) rows.push([]);
      rows.at(-1).push(piece);
    }
  }
  return rows;
}

function topologyView(node, layout) {
  const step = PART.width + PART.gap;
  const width = perRow() * step + 44;
  const parts = topologyParts(node, layout).sort((a, b) => a.address.localeCompare(b.address));
  const shapes = [];
  let y = 0;
  for (const [numa, members] of [...groupBy(parts, (part) => part.numa)].sort((a, b) => a[0] - b[0])) {
    const rows = rowsOf(members);
    const height = rows.length * PART.rowHeight + 8;
    shapes.push(
      svg("rect", { class: "zone", x: 0, y, width, height, rx: 6 }),
      svg("text", { transform: `translate(17 ${y + height / 2}) rotate(-90)`, "font-weight": 600 },
        numa === null ? "CPU" : `NUMA ${numa}`));
    rows.forEach((row, index) => {
      const top = y + 12 + index * PART.rowHeight;
      let left = 38;
      for (const branch of row) {
        shapes.push(branchView(branch, left, top));
        left += branch.length * step;
      }
      shapes.push(svg("path", { class: "wire", d: `M28 ${y + height - 10}V${top}H${left - PART.gap}` }));
    });
    y += height + 6;
  }
  if (layout.nvswitches) {
    shapes.push(
      svg("rect", { class: "zone", x: 0, y, width, height: 24, rx: 6 }),
      svg("text", { x: width / 2, y: y + 16 }, `${layout.nvswitches} NVSwitches join the GPUs`));
    y += 24;
  }
  return svg("svg", { class: "topology", viewBox: `0 0 ${width} ${y}`, role: "img", "aria-label": "PCI topology" }, shapes);
}
