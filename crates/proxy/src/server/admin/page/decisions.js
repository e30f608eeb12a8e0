// The table of live decisions.

import { badge, button, byId, field, fill, make, passes, row } from "./dom.js";

/** @import { AuditRecord } from "./api.js" */

const KEPT = 2000;
const SHOWN = 200;

/** @type {AuditRecord[]} Newest first. */
let latest = [];
/** What the table is drawn from, which stands still during a pause. */
let listed = latest;

for (const id of ["filter-decision", "filter-agent", "filter-text", "pause"]) byId(id).addEventListener("input", draw);
draw();

/** @param {AuditRecord[]} records */
export function addDecisions(records) {
  if (records.length === 0) return;
  // Each worker has its own buffer, so records arrive a little out of order.
  const newestFirst = records.toSorted((a, b) => a.time.localeCompare(b.time)).reverse();
  latest = [...newestFirst, ...latest].slice(0, KEPT);
  if (!field("pause").checked) draw();
}

function draw() {
  if (!field("pause").checked) listed = latest;
  const matching = listed.filter(
    (record) =>
      passes(record.decision, "filter-decision") &&
      passes(record.agent ?? "", "filter-agent") &&
      passes(Object.values(record).join(" "), "filter-text"),
  );
  const empty = make("td", "quiet", listed.length > 0 ? "No record matches." : "No calls yet.");
  empty.colSpan = 7;
  fill(byId("decisions"), ...(matching.length > 0 ? matching.slice(0, SHOWN).map(line) : [make("tr", "", empty)]));
}

/** @param {AuditRecord} record */
function line(record) {
  const what = [record.operation ?? record.method, record.event !== "call" && record.event.replaceAll("_", " ")];
  const result = row(
    button(record.time.slice(11, 23), () => open(record)),
    badge(record.decision, record.decision),
    record.principal ?? make("span", "quiet", record.client ? `anonymous, ${record.client}` : ""),
    record.agent ?? "",
    what.filter(Boolean).join(", "),
    why(record),
  );
  const took = record.duration_us === undefined ? "" : `${(record.duration_us / 1000).toFixed(1)} ms`;
  result.append(make("td", "number", took));
  return result;
}

/** @param {AuditRecord} record */
function why(record) {
  const counts = [record.stripped_in, record.stripped_out].flatMap((counts) => Object.values(counts ?? {}));
  const stripped = counts.reduce((a, b) => a + b, 0);
  const parts = [
    record.count && `${record.count.toLocaleString("en")} times`,
    record.reason && `${record.reason}${record.cause ? `: ${record.cause}` : ""}`,
    record.rule && `rule ${record.rule}`,
    record.observed && `observed: ${record.observed.join(", ")}`,
    stripped && `${stripped} hidden removed`,
    record.detail,
  ];
  return parts.filter(Boolean).join(" · ");
}

/**
 * Shows the whole record, or hides it if it is the one shown.
 * @param {AuditRecord} record
 */
function open(record) {
  const view = byId("record");
  const before = view.textContent;
  fill(view, JSON.stringify(record, null, 2));
  view.hidden = !view.hidden && view.textContent === before;
}
