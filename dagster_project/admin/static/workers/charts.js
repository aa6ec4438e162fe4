// The two small charts of a worker's detail view. Both take passes, oldest first.

import { h, svg } from "../shared/dom.js";
import { count, secondsBetween, span, time } from "../shared/format.js";

const WIDTH = 360;
const HEIGHT = 84;
const FEWEST_SLOTS = 24;

export function rowsChart(passes) {
  const written = ({ result }) => result.rows_inserted + result.rows_updated + result.rows_deleted;
  const peak = Math.max(...passes.map(written));
  const slot = WIDTH / Math.max(passes.length, FEWEST_SLOTS);
  const bars = passes.map((pass, index) => {
    const failed = pass.result.status === "error";
    const height = Math.max(failed ? 6 : 1.5, (written(pass) / (peak || 1)) * HEIGHT);
    const x = WIDTH - (passes.length - index) * slot;
    const tip = svg(
      "title",
      `${time(pass.finished_at)}: ${written(pass)} written${failed ? ", failed" : ""}`,
    );
    return svg(failed ? "rect.failed" : "rect", { x, y: HEIGHT - height, width: slot * 0.72, height }, tip);
  });
  return chart("Rows per pass", ["peak ", count(peak)], bars, "older", "latest");
}

/** Lag is the age of the oldest change that the target may lack. It grows with the clock until a pass checks. */
export function lagChart(passes, now) {
  const start = passes[0].started_at;
  let copiedAsOf = start;
  const points = [[start, 0]];
  for (const { finished_at: finished, result } of passes) {
    points.push([finished, secondsBetween(copiedAsOf, finished)]);
    copiedAsOf = result.checked_as_of ?? copiedAsOf;
    points.push([finished, secondsBetween(copiedAsOf, finished)]);
  }
  const lagNow = secondsBetween(copiedAsOf, now);
  points.push([now, lagNow]);
  const peak = Math.max(1, ...points.map(([, lag]) => lag));
  const whole = secondsBetween(start, now) || 1;
  const path = points
    .map(([moment, lag]) => `${(secondsBetween(start, moment) / whole) * WIDTH},${HEIGHT * (1 - lag / peak)}`)
    .join(" ");
  const shapes = [
    svg("polygon", { points: `${path} ${WIDTH},${HEIGHT}` }),
    svg("polyline", { points: path }),
  ];
  return chart("Lag over time", `now ${span(lagNow)} · peak ${span(peak)}`, shapes, time(start), "now");
}

function chart(title, figure, shapes, from, to) {
  const box = {
    viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": title,
  };
  return h(
    "figure.chart",
    h("figcaption", h("strong", title), h("span.muted", figure)),
    svg("svg", box, shapes),
    h("div.axis.muted", h("span", from), h("span", to)),
  );
}
