// Which nodes a view shows: by its filters, and by its search.

const FILTERS = [
  ...Object.keys(report.summary).map((state) => ({ key: state, name: state, tone: state, test: (node) => node.state === state })),
  { key: "exposed", name: "failed and taking work", tone: "failed", test: (node) => node.state === "failed" && node.takes_work },
  { key: "out", name: "taking no work", tone: "note", test: (node) => node.takes_work === false },
  { key: "unlike", name: "unlike their peers", tone: "accent", test: (node) => node.differences.length > 0 },
  { key: "pending", name: "with pending changes", tone: "note", test: (node) => node.pending.length > 0 },
  { key: "vulnerable", name: "with a vulnerable version", tone: "note", test: (node) => versionsOf(node).some((each) => each.security === "vulnerable") },
  { key: "ended", name: "out of support", tone: "note", test: (node) => versionsOf(node).some((each) => each.support === "out of support") },
];

const versionsOf = (node) => node.versions.map((place) => report.versions[place]);
const versionKey = (each) => [each.component, each.vendor, each.model, each.version ?? "unknown"].filter(Boolean).join(":");
const versionName = (each) => `${each.title} ${each.version ?? "not known"}`;
const versionsByKey = new Map(report.versions.map((each) => [versionKey(each), each]));

// A node is off a version if it has that kind of thing, and at another version or an unknown one.
function isOff(node, entry) {
  const alike = (each) => each.component === entry.component && (!each.version || (each.vendor === entry.vendor && each.model === entry.model));
  return versionsOf(node).some((each) => each !== entry && alike(each));
}

// The filters in force. A node must pass each, and the buttons of one kind count as one filter.
function filtersOf(parts) {
  const versions = (name) => parts.getAll(name).map((key) => versionsByKey.get(key) ?? { title: key, version: "(not in this report)" });
  const kinds = [
    FILTERS.filter((filter) => parts.getAll("show").includes(filter.key)),
    versions("on").map((entry) => ({ name: versionName(entry), test: (node) => versionsOf(node).includes(entry) })),
    ...versions("off").map((entry) => [{ name: `not on ${versionName(entry)}`, test: (node) => isOff(node, entry) }]),
    ...["cluster", "model"].map((key) => parts.getAll(key).map((value) => ({ name: `${key} ${value}`, test: (node) => node[key] === value }))),
  ];
  return kinds.filter((some) => some.length)
    .map((some) => ({ name: some.map((each) => each.name).join(" or "), test: (node) => some.some((each) => each.test(node)) }));
}

const texts = new Map();

function textsOf(node) {
  if (!texts.has(node)) {
    const joined = (values) => values.flat().filter(Boolean).join("\n").toLowerCase();
    const findings = node.findings.flatMap((each) => [each.check, each.summary, each.device, each.evidence]);
    const versions = [...versionsOf(node).map((each) => each.version), node.os];
    const serials = node.repairs.flatMap((each) => each.parts.map((part) => part.serial));
    const flaws = versionsOf(node).flatMap((each) => [each.security === "vulnerable" && each.security, each.support === "out of support" && each.support, ...each.bulletins]);
    texts.set(node, {
      names: joined([node.name, node.name.split(".")[0], node.node]).split("\n"),
      versions: joined(versions).split(/[\n ]/),
      all: joined([node.name, node.node, node.state, node.cluster, node.pool, node.teams, node.hardware, node.product, versions, node.out, findings, serials, flaws]),
      pending: joined(node.pending),
    });
  }
  return texts.get(node);
}

const wordsOf = (query) => [...new Set(query.toLowerCase().split(/[\s,;]+/).filter(Boolean))];
const knownNames = () => new Set(report.nodes.flatMap((node) => textsOf(node).names));

// In a list of names, those that have the form of the others and are no node's.
function strangers(query) {
  const words = wordsOf(query);
  const known = words.length > 1 ? knownNames() : new Set();
  const formOf = (word) => word.replace(/\d+/g, "#");
  const forms = new Set(words.filter((word) => known.has(word)).map(formOf));
  return words.filter((word) => !known.has(word) && forms.has(formOf(word)));
}

// Words that name nodes are alternatives, and every other word must match. The node that is named comes first.
function searched(query) {
  const absent = strangers(query);
  const words = wordsOf(query).filter((word) => !absent.includes(word));
  const known = words.length ? knownNames() : new Set();
  const names = new Set(words.filter((word) => known.has(word)));
  const isNamed = (node) => textsOf(node).names.some((name) => names.has(name));
  const [only] = names.size === 1 ? names : [];
  const isVersion = (word) => report.nodes.some((node) => textsOf(node).versions.some((each) => `${each}.`.startsWith(`${word}.`)));
  const tests = words.filter((word) => !names.has(word)).map((word) => {
    // A version finds the nodes that run it, and not those that are to get it.
    const bare = word.replace(/^v(?=\d)/, "");
    if (/^\d+\.[\d.]+$/.test(bare) || (/^\d{3}$/.test(bare) && words.length === 1 && isVersion(bare))) {
      return (node) => textsOf(node).versions.some((each) => each.startsWith(bare));
    }
    return (node) => textsOf(node).all.includes(word) || (!/^\d/.test(word) && textsOf(node).pending.includes(word));
  });
  const found = report.nodes.filter((node) =>
    (!names.size || isNamed(node) || (only && !absent.length && node.name.toLowerCase().includes(only))) && tests.every((test) => test(node)));
  return names.size ? [...found.filter(isNamed), ...found.filter((node) => !isNamed(node))] : found;
}
