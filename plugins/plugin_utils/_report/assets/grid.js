// The grid of nodes. It is one stop for the Tab key, and the arrow keys move within it.

const MOST_CARDS = 48;
const MOST_OUTLIER_CARDS = 12;
const cells = new Map();

// A sound node that takes work is the rule, and needs no word.
function serviceOf(node) {
  if (node.takes_work === false) return `no work: ${node.out[0]?.split(":")[0] ?? "closed"}`;
  return node.takes_work && node.state === "failed" ? "still takes work" : "";
}

function cellView(node, dense) {
  const service = serviceOf(node);
  const label = `${node.name}: ${[node.state, service].filter(Boolean).join(", ")}`;
  const marks = { differs: node.differences.length, out: node.takes_work === false, exposed: node.takes_work && node.state === "failed" };
  const cell = html("a", {
    ...linkTo(node),
    class: ["cell", node.state, ...Object.keys(marks).filter((mark) => marks[mark])].join(" "),
    title: label,
    tabindex: -1,
    draggable: "false",
    ...(dense ? { "aria-label": label } : {}),
  }, dense
    ? (marks.out ? "∅" : node.state !== "healthy" && GLYPHS[node.state])
    : [html("b", {}, node.name), html("span", {}, `${GLYPHS[node.state]} ${node.state}`),
      html("span", {}, node.hardware || (node.source.length ? "no accelerator" : "hardware unknown")),
      service && html("span", { class: "service" }, service)]);
  cells.set(node, cell);
  return cell;
}

function moveWithin(event) {
  const all = [...event.currentTarget.children];
  const across = all.filter((cell) => cell.offsetTop === all[0].offsetTop).length;
  const at = all.indexOf(event.target);
  const next = all[{ ArrowLeft: at - 1, ArrowRight: at + 1, ArrowUp: at - across, ArrowDown: at + across, Home: 0, End: all.length - 1 }[event.key]];
  if (!next) return;
  event.preventDefault();
  next.focus();
}

function blockView(kind, nodes) {
  const focusin = (event) => {
    event.currentTarget.querySelector("[tabindex='0']").tabIndex = -1;
    event.target.tabIndex = 0;
  };
  const block = html("div", { class: kind, keydown: moveWithin, focusin }, nodes.map((node) => cellView(node, kind === "dense")));
  if (nodes.length) block.firstChild.tabIndex = 0;
  return block;
}

// In a large fleet only the first outliers keep their names, and the other nodes become squares.
function gridView(nodes) {
  cells.clear();
  const isOutlier = (node) => node.state !== "healthy" || node.differences.length || node.takes_work === false;
  const named = new Set(nodes.length > MOST_CARDS ? nodes.filter(isOutlier).slice(0, MOST_OUTLIER_CARDS) : nodes);
  return [blockView("cards", [...named]), blockView("dense", nodes.filter((node) => !named.has(node)))];
}
