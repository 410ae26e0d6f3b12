// Getting things out of the page: text to the clipboard, and the nodes that are shown as a file.

// The text is selected too, since a page that is served without TLS may not use the clipboard.
function copyButton(label, source) {
  const click = async (event) => {
    const [button, element] = [event.currentTarget, source()];
    element.hidden = false;
    getSelection().selectAllChildren(element);
    const copied = await navigator.clipboard?.writeText(element.textContent).then(() => true, () => false);
    show(button, copied ? "Copied" : "Selected: copy it now");
    setTimeout(() => show(button, label), 2000);
  };
  return html("button", { type: "button", class: "small", click, "aria-live": "polite" }, label);
}

// A spreadsheet would run a cell that begins like a formula.
const csvCell = (value) => `"${String(value ?? "").replace(/^[\s]*[=+\-@]/, "'$&").replaceAll('"', '""')}"`;

function csvOf(nodes) {
  const titles = [...new Set(report.versions.map((each) => each.title))];
  const versions = (node, test) => versionsOf(node).filter(test);
  const columns = {
    name: (node) => node.name,
    cluster: (node) => node.cluster,
    state: (node) => node.state,
    "takes work": (node) => ({ true: "yes", false: "no" })[node.takes_work],
    hardware: (node) => node.hardware,
    pool: (node) => node.pool,
    ...Object.fromEntries(titles.map((title) =>
      [title, (node) => versions(node, (each) => each.title === title).map((each) => each.version ?? "not known").join("; ")])),
    vulnerable: (node) => versions(node, (each) => each.security === "vulnerable").map(versionName).join("; "),
    faults: (node) => node.findings.filter((each) => each.severity !== "note").map((each) => each.summary).join("; "),
  };
  const rows = [Object.keys(columns), ...nodes.map((node) => Object.values(columns).map((read) => read(node)))];
  return rows.map((row) => `${row.map(csvCell).join(",")}\r\n`).join("");
}

function exportsView(shown) {
  const click = () => {
    // With the mark, Excel reads it as UTF-8.
    const href = URL.createObjectURL(new Blob(["\ufeff", csvOf(shown())], { type: "text/csv" }));
    html("a", { href, download: `fleet-${report.taken.slice(0, 10)}.csv` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  };
  return [copyButton("Copy names", () => byId("names")), html("button", { type: "button", class: "small", click }, "Export CSV")];
}
