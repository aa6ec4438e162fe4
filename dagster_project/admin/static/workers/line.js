// The compact view: one line for a worker, and a heading for each database.

import { h, patch } from "../shared/dom.js";
import { count, counted, databaseName, targetName } from "../shared/format.js";
import { deltaLine, freshness, nextPass, stateBadges } from "./figures.js";
import { runButton } from "./run.js";
import { selectionBox } from "./selection.js";

const COLUMNS = 10;

export function createLine(id) {
  const cells = ["source", "target", "status", "numeric", "behind", "checked", "next"].map((name) =>
    h(`td.${name}`),
  );
  const run = runButton(id, "small.ghost");
  const element = h(
    "tbody",
    { "data-id": id },
    h(
      "tr",
      h("td.select", selectionBox(id)),
      h("th.muted", { scope: "row" }, id),
      cells,
      h("td.last", run.element),
    ),
  );

  function update(worker, live) {
    element.classList.toggle("failing", worker.last_run_status === "error");
    const isCounted = live?.measured_at && !live.error && !worker.sealed_at;
    const name = `${worker.source_schema}.${worker.source_table}`;
    const contents = [
      h("a.name", { href: `#worker/${id}`, title: worker.last_error }, name),
      targetName(worker),
      stateBadges(worker),
      count(isCounted ? live.target_row_count : worker.last_target_row_count),
      isCounted ? deltaLine(worker, live) : "–",
      freshness(worker),
      nextPass(worker),
    ];
    cells.forEach((cell, index) => patch(cell, contents[index]));
    run.show(worker);
  }

  return { element, update };
}

/** `workers` are those of one database that match the filter, on whatever page. */
export function databaseHeading(workers) {
  const failing = workers.filter((worker) => worker.last_run_status === "error").length;
  const text = [
    h("strong", databaseName(workers[0])),
    h("span.muted", " · ", counted(workers.length, "worker")),
    failing > 0 && h("span.bad-text", ` · ${failing} failing`),
  ];
  return h("tr", h("th", { scope: "rowgroup", colspan: COLUMNS }, text));
}
