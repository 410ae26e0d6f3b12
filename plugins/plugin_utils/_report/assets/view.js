// The view: what is chosen, searched and filtered. It lives in the address, so it can be sent, reloaded and gone back to.

const report = JSON.parse(byId("data").textContent);
const namesakes = groupBy(report.nodes, (node) => node.name);
const keyOf = (node) => (namesakes.get(node.name).length > 1 ? `${node.cluster ?? ""}/${node.name}` : node.name);
const nodesByKey = new Map(report.nodes.map((node) => [keyOf(node), node]));

const view = () => new URLSearchParams(location.hash.slice(1));

// The address with these parts changed. A list gives a part several values, and nothing removes it.
function addressWith(changes) {
  const parts = view();
  for (const [name, value] of Object.entries(changes)) {
    parts.delete(name);
    for (const each of [value].flat()) if (each) parts.append(name, each);
  }
  return `#${parts}`;
}

// Typing goes on in one entry of the history, or Back would take it away letter by letter.
function go(changes, typing = false) {
  const address = addressWith(changes);
  if (address !== (location.hash || "#")) history[typing && history.state?.typing ? "replaceState" : "pushState"]({ typing }, "", address);
  refresh();
}

function toggle(name, value) {
  const values = view().getAll(name);
  go({ [name]: values.includes(value) ? values.filter((each) => each !== value) : [...values, value], node: null });
}

function jumpTo(element) {
  if (!element.hasAttribute("tabindex")) element.tabIndex = -1;
  element.focus({ preventScroll: true });
  const { top } = element.getBoundingClientRect();
  if (top < 0 || top > innerHeight * 0.6) element.scrollIntoView({ block: "start" });
}

// What had the focus when a node was opened, for the way back from its panel.
let opener = null;

function open(node, event) {
  if (event?.ctrlKey || event?.metaKey) return;
  event?.preventDefault();
  opener = event?.currentTarget;
  go({ node: keyOf(node) });
  jumpTo(byId("detail"));
}

const linkTo = (node) => ({ href: `#${new URLSearchParams({ node: keyOf(node) })}`, click: (event) => open(node, event) });
const nodeLink = (node) => html("a", { ...linkTo(node), draggable: "false" }, node.name);
const nodeLinks = (nodes) => abridged(html("div", { class: "links" }), nodes, 6, nodeLink);
