// The workers that are ticked, and what can be done with all of them at once.

import { startOperation } from "../migration/operations.js";
import { $, $$, h, patch } from "../shared/dom.js";
import { counted } from "../shared/format.js";
import { enableWorkers, store } from "../shared/store.js";
import { toast } from "../shared/toasts.js";

const selected = new Set();
// The ids that match the filter, on all pages.
let matching = [];

export function startSelection() {
  for (const box of $$(".select-all")) box.onchange = () => select(matching, box.checked);
  $("#pause-selected").onclick = () => enable(false);
  $("#resume-selected").onclick = () => enable(true);
  $("#run-selected").onclick = run;
}

export function selectionBox(id) {
  const onchange = ({ target }) => select([id], target.checked);
  return h("input", { type: "checkbox", "data-select": id, "aria-label": `Select worker ${id}`, onchange });
}

/** A worker that the filter hides leaves the selection, so that nothing unseen is acted on. */
export function limitSelection(ids) {
  matching = ids;
  const kept = new Set(ids);
  for (const id of selected) if (!kept.has(id)) selected.delete(id);
  show();
}

function select(ids, isSelected) {
  for (const id of ids) selected[isSelected ? "add" : "delete"](id);
  show();
}

function show() {
  for (const box of $$("[data-select]")) box.checked = selected.has(Number(box.dataset.select));
  for (const box of $$(".select-all")) {
    box.checked = selected.size > 0 && selected.size === matching.length;
    box.indeterminate = selected.size > 0 && !box.checked;
  }
  $("#selection").hidden = selected.size === 0;
  patch($("#selected"), counted(selected.size, "worker"), " selected");
}

const unsealed = () => [...selected].filter((id) => !store.workers.get(id).sealed_at);

function run() {
  const ids = unsealed();
  if (ids.length > 0) startOperation("sync", { ids });
  else toast("error", "These workers are cut over, so no pass may touch their tables.");
}

async function enable(isEnabled) {
  const ids = unsealed();
  const sealed = selected.size - ids.length;
  try {
    if (ids.length > 0) await enableWorkers(ids, isEnabled);
    const done = `${isEnabled ? "Resumed" : "Paused"} ${ids.length} of ${ids.length + sealed}.`;
    toast("ok", sealed ? `${done} The others are cut over.` : done);
  } catch (error) {
    toast("error", error.message);
  }
}
