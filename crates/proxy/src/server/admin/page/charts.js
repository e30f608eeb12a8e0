// Stacked bars of the last five minutes.

import { byId, fill, make } from "./dom.js";

/** @import { Activity, Decision } from "./api.js" */

const BARS = 60;
const SECONDS_PER_BAR = 5;

/** @param {Activity} activity */
export function showCharts({ now, seconds }) {
  const bars = Array.from({ length: BARS }, () => ({ allow: 0, deny: 0, error: 0 }));
  const slot = (/** @type {number} */ second) => Math.floor(second / SECONDS_PER_BAR);
  for (const [second, tally] of seconds) {
    const bar = bars[BARS - 1 - (slot(now) - slot(second))];
    if (!bar) continue;
    bar.allow += tally.allow;
    bar.deny += tally.deny;
    bar.error += tally.error;
  }
  const total = (/** @type {Decision[]} */ ...kinds) => sum(bars.flatMap((bar) => kinds.map((kind) => bar[kind])));
  const count = (/** @type {number} */ number) => number.toLocaleString("en");
  fill(byId("traffic-total"), `${count(total("allow", "deny", "error"))} calls`);
  fill(byId("refusals-total"), `${count(total("deny"))} denied, ${count(total("error"))} failed`);
  draw("traffic", bars, ["allow", "deny", "error"]);
  draw("refusals", bars, ["deny", "error"]);
}

/**
 * @param {string} id
 * @param {Record<Decision, number>[]} bars
 * @param {Decision[]} kinds
 */
function draw(id, bars, kinds) {
  const peak = Math.max(...bars.map((bar) => sum(kinds.map((kind) => bar[kind]))));
  const caption = `peak ${(peak / SECONDS_PER_BAR).toLocaleString("en")} a second`;
  const chart = svg("svg", { viewBox: `0 0 ${BARS} 100`, preserveAspectRatio: "none", role: "img", "aria-label": caption });
  bars.forEach((bar, x) => {
    let y = 100;
    for (const kind of kinds.filter((kind) => bar[kind] > 0)) {
      const height = (100 * bar[kind]) / peak;
      y -= height;
      chart.append(svg("rect", { class: kind, x, y, width: 0.8, height }));
    }
  });
  const labels = ["5 min ago", caption, "now"].map((label) => make("span", "", label));
  fill(byId(id), chart, make("div", "axis quiet", ...labels));
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 */
function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return element;
}

/** @param {number[]} numbers */
function sum(numbers) {
  return numbers.reduce((a, b) => a + b, 0);
}
