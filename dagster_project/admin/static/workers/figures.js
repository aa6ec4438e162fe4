// What a worker's row and its live figures mean.

import { badge, h } from "../shared/dom.js";
import { count, counted, roughSpan, secondsBetween, time } from "../shared/format.js";
import { store } from "../shared/store.js";

const LATE_GRACE_SECONDS = 120;
const MODES = {
  append: ["append", "Rows changed or deleted in the source stay as they are."],
  mirror: ["mirror", "Inserts, updates and deletes all follow."],
  snapshot: ["snapshot", "The whole table follows, duplicates included. It needs no key."],
};

/** Append mode says nothing of updates and deletes. */
export const upToDate = ({ mode }) => (mode === "append" ? "inserts up to date" : "up to date");

/** As in "5 to copy, 40 to update". Empty where there are only rows to copy. */
export function owed({ rows_to_copy: copy, rows_to_update: update, rows_to_delete: remove }) {
  const parts = Object.entries({ copy, update, delete: remove }).filter(([, rows]) => rows > 0);
  return update + remove > 0 ? parts.map(([verb, rows]) => `${rows.toLocaleString("en")} to ${verb}`).join(", ") : "";
}

/** Equal counts can hide changed rows, so only the engine says "up to date". */
export function deltaLine(worker, figures) {
  if (figures.is_outdated) {
    const title = "The databases haven't answered the count that is under way.";
    return h("div.delta.plain", { title }, "Δ: unknown since ", h("span.nowrap", time(figures.measured_at).slice(11)));
  }
  if (figures.rows_behind > 0)
    return h("div.delta.warn", { title: owed(figures) }, "Δ: ", counted(figures.rows_behind, "row"), " behind");
  const surplus = figures.target_row_count + (figures.rows_kept_out ?? 0) - figures.source_row_count;
  if (surplus > 0) return h("div.delta.info", "Δ: ", count(-surplus), " (target ahead)");
  if (figures.rows_kept_out > 0) {
    const title = "They were erased from the target, or left out on purpose. Repair brings them back.";
    return h("div.delta.plain", { title }, "Δ: ", counted(figures.rows_kept_out, "row"), " kept out");
  }
  if (figures.up_to_date && worker.last_run_status === "ok")
    return h("div.delta.good", `Δ: 0 (${upToDate(worker)})`);
  const title = "Rows may have changed since they were last checked.";
  return h("div.delta.plain", { title }, "Δ: 0 (equal counts)");
}

/** From the live figures where there are any, else from the last good pass. */
export function rowsBehind(worker) {
  if (worker.sealed_at) return 0;
  const live = store.live.get(worker.id);
  return live && !live.error ? live.rows_behind : worker.last_source_row_count - worker.last_target_row_count;
}

export function isOverdue(worker) {
  const waited = secondsBetween(worker.last_run_finished_at ?? worker.created_at);
  const limit = 2 * worker.interval_seconds + LATE_GRACE_SECONDS;
  return worker.next_pass_at !== null && !store.running.has(worker.id) && waited > limit;
}

export function nextPass(worker) {
  if (store.running.has(worker.id)) return "running";
  if (!worker.next_pass_at) return worker.sealed_at ? "none" : "paused";
  if (!store.isScheduling) return "not scheduled";
  const seconds = secondsBetween(Date.now(), worker.next_pass_at);
  return h("span", { title: time(worker.next_pass_at) }, seconds > 0 ? `in ${roughSpan(seconds)}` : "due");
}

export function freshness({ checked_as_of: moment, mode }) {
  if (!moment) return "not yet";
  const title = `The target has every ${mode === "append" ? "new row" : "change"} from before ${time(moment)}.`;
  return h("span", { title }, `${roughSpan(secondsBetween(moment))} ago`);
}

/** As in "+5 rows, 400 updated, 50 deleted". */
export function written(inserted, updated, deleted) {
  return [
    h("span.nowrap", "+", counted(inserted ?? 0, "row")),
    updated > 0 && [", ", h("span.nowrap", count(updated), " updated")],
    deleted > 0 && [", ", h("span.nowrap", count(deleted), " deleted")],
  ];
}

export function statusBadge(status) {
  return status ? badge(status, status === "ok" ? "good" : "bad") : badge("never run");
}

export function stateBadges(worker) {
  const isRunning = store.running.has(worker.id);
  return h(
    "div.badges",
    isRunning && !worker.last_run_status ? badge("loading", "info") : statusBadge(worker.last_run_status),
    isRunning && worker.last_run_status && badge("running", "info"),
    worker.sealed_at ? badge("cut over", "info") : !worker.worker_enabled && badge("paused"),
    worker.catching_up && badge("catching up", "warn"),
    isOverdue(worker) && badge("overdue", "warn", "No pass for more than two intervals."),
    worker.rows_waiting > 0 &&
      badge([count(worker.rows_waiting), " waiting"], "plain", "These rows came before their parents."),
  );
}

export function modeLabel({ mode }) {
  const [text, title] = MODES[mode];
  return h("span", { title }, text);
}

/** Passes that the console or the command line ran have no run, and show on the worker's partition. */
export function dagsterLink(workerId, runId, ...text) {
  if (!document.body.querySelector("#dagster-link")) return text;
  const page = runId
    ? `runs/${encodeURIComponent(runId)}`
    : `assets/synced_table?view=partitions&partition=${workerId}`;
  return h("a.quiet", { href: `/dagster/${page}`, target: "_blank", title: "Open in Dagster" }, text);
}
