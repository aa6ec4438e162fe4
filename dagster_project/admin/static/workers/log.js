// The log under the grid: one line for each pass that the page hears of. The style sheet keeps it at its end.

import { $, h } from "../shared/dom.js";
import { key, route, time } from "../shared/format.js";
import { onChange } from "../shared/store.js";

const LINES_KEPT = 200;

export function startLog() {
  const lines = $("#log-lines");
  onChange((passed) => {
    if (passed.length === 0) return;
    const finish = (worker) => Date.parse(worker.last_run_finished_at);
    lines.append(...passed.toSorted((a, b) => finish(a) - finish(b)).map(line));
    while (lines.childElementCount > LINES_KEPT) lines.firstElementChild.remove();
  });
}

function line(worker) {
  const outcome =
    worker.last_run_status === "error"
      ? h("span.failed", `error: ${worker.last_error}`)
      : [
          h("span.inserted", `inserted=${key(worker.last_inserted_count)}`),
          worker.last_updated_count > 0 && ` updated=${worker.last_updated_count}`,
          worker.last_deleted_count > 0 && ` deleted=${worker.last_deleted_count}`,
          ` src=${key(worker.last_source_row_count)} tgt=${key(worker.last_target_row_count)}`,
          ` src_max=${key(worker.last_max_pk_source)} tgt_max=${key(worker.last_max_pk_target)}`,
        ];
  return h("div", h("time", time(worker.last_run_finished_at)), ` #${worker.id} ${route(worker)} `, outcome);
}
