// The acceptance: a sheet for each node, with what did not pass first.

const RESULT_TONES = { failed: "failed", unknown: "unknown", untested: "degraded", "partly tested": "accent", passed: "healthy" };

function sheetView(sheet) {
  const order = Object.keys(RESULT_TONES);
  const rows = [...sheet.rows].sort((a, b) => order.indexOf(a.result) - order.indexOf(b.result));
  const counts = [...groupBy(rows, (row) => row.result)].map(([result, some]) => `${some.length} ${result}`);
  const cells = (row) => [row.part, row.test, badge(RESULT_TONES[row.result], row.result), row.serial,
    [row.detail, row.action && html("p", { class: "muted" }, row.action)]];
  // A sheet's rows are drawn when it is opened, since a fleet has a hundred thousand.
  const body = html("div");
  const toggle = () => show(body, table(["Part", "Test", "Result", "Serial", "Detail"], rows.map(cells)));
  return html("details", { toggle },
    html("summary", {}, html("b", {}, sheet.name), badge(RESULT_TONES[sheet.verdict], sheet.verdict), " ",
      html("span", { class: "muted" }, [sheet.product, sheet.serial, counts.join(", ")].filter(Boolean).join(" · "))),
    body);
}

function acceptanceView(acceptance) {
  const counts = [...groupBy(acceptance.sheets, (sheet) => sheet.verdict)].map(([verdict, some]) => `${some.length} ${verdict}`);
  return [
    html("h2", {}, `Acceptance: ${counts.join(", ") || "no node"} `, html("span", { class: "muted" }, when(acceptance.taken))),
    abridged(html("div"), acceptance.sheets, MOST_ROWS, sheetView),
  ];
}
