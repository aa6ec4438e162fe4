// "Run once now": a preview, a question, then passes until one has caught up.

import { get, post, postAndWait } from "../shared/api.js";
import { h, pause } from "../shared/dom.js";
import { count, counted, message } from "../shared/format.js";
import { answerOf, explained } from "../shared/remedies.js";
import { refreshWorkers, setLive, store } from "../shared/store.js";
import { upToDate } from "./figures.js";
import { closeButton, openRunDialog } from "./run_dialog.js";

// A large table needs many passes that end at their time limit.
const MOST_PASSES = 500;
const PASS_RUNNING = 409;
// Finds all that the worker would ask about, and deletes nothing.
const REVIEW = { full: true, most_deletes: 0 };

export const FIRST_RUN = "Initial catch-up";

export function runButton(id, look) {
  const element = h(`button.${look}`, { onclick: () => openRun(id) }, "Run once now");
  function show({ sealed_at: sealed }) {
    element.disabled = Boolean(sealed);
    element.title = sealed ? "This worker is cut over, so no pass may touch its table." : "";
  }
  return { element, show };
}

/** `atOnce` is the title of a run that asks nothing first. `reviews` is for a worker that stopped with a question. */
export async function openRun(id, { atOnce = null, reviews = false } = {}) {
  const title = atOnce ?? (reviews ? "The worker stopped to ask" : "Run once now");
  const view = openRunDialog(title, store.workers.get(id));
  view.show({ status: "Counting both sides…", progress: null, buttons: [closeButton("Cancel")] });
  const run = { id, view, lastEarlierPass: 0, passes: [] };

  let problem = null;
  try {
    if (atOnce !== FIRST_RUN) run.lastEarlierPass = (await get(`/worker/${id}/passes`, { limit: 1 }))[0]?.id ?? 0;
    await measure(run);
  } catch (error) {
    problem = explained(`There is no preview. ${error.message}`, error.remedies, [id]);
  }
  if (view.isClosed) return;
  if (atOnce || reviews) return catchUp(run, reviews ? REVIEW : {});
  const isBehind = !problem && run.figures.rows_behind > 0;
  const start = h("button.primary", { onclick: () => catchUp(run) }, "Run now");
  const status = isBehind ? "Bring these rows over now?" : "Run a pass? It brings over whatever has changed.";
  view.show({ status, problem, buttons: [closeButton("Cancel"), start] });
}

async function measure(run) {
  run.figures = await post("/worker/preview", { id: run.id });
  run.view.showFigures(run.figures);
  setLive(run.id, { ...run.figures, measured_at: new Date().toISOString() });
}

async function catchUp(run, consent = {}) {
  let isStopped = false;
  const stop = h("button", "Stop");
  stop.onclick = () => {
    isStopped = true;
    Object.assign(stop, { ariaDisabled: "true", textContent: "Stopping after this pass…" });
  };
  const report = (status, rows, of) =>
    run.view.show({ status, progress: of > 0 ? Math.min(1, rows / Number(of)) : null, buttons: [stop] });
  const copying = (inThisPass) => {
    const rows = total(run, "rows_inserted") + inThisPass;
    report(
      [`Pass ${run.passes.length + 1} · `, counted(rows, "row"), " copied"],
      rows,
      run.figures?.rows_to_copy,
    );
  };
  const waiting = (rows = store.delivered[run.id]) => {
    const soFar = rows > 0 && [" The target has ", counted(rows, "row"), " so far."];
    report(["A pass is already running.", soFar], rows, run.figures?.source_row_count);
  };

  copying(0);
  for (let own = 0; !isStopped && !run.view.isClosed;) {
    const { result, error } = await onePass(run.id, consent, copying);
    if (error?.status === PASS_RUNNING) {
      waiting();
      await pause(1);
      continue;
    }
    await takeStock(run);
    // Rows set aside make a pass an error, but don't hold back the rest of a large load.
    if (!result?.catching_up || questionsOf(error).length > 0) {
      // After a failure of the servers, a count would only wait for them too.
      if (!error || questionsOf(error).length > 0)
        await measure(run).catch(() => run.view.showFigures((run.figures = null)));
      return error ? fail(run, error) : finish(run, result);
    }
    if (++own >= MOST_PASSES) return end(run, `Stopped at the safety limit of ${own} passes.`);
    consent = consentLeft(consent, result);
    copying(0);
  }
  end(run, "Stopped. The next pass carries on from here.");
}

/** An answer about deletes is used up by the pass that makes them. */
const consentLeft = (consent, { rows_deleted: deleted }) => (deleted > 0 ? {} : { ...consent, full: false });

async function onePass(id, consent, onRows) {
  let isOver = false;
  const timer = setInterval(async () => {
    const progress = await get(`/worker/${id}/progress`).catch(() => null);
    if (progress?.rows > 0 && !isOver) onRows(progress.rows);
  }, 1000);
  try {
    return { result: await postAndWait("/worker/run-once", { id, ...consent }) };
  } catch (error) {
    return { error, result: error.body?.worker_id ? error.body : null };
  } finally {
    isOver = true;
    clearInterval(timer);
  }
}

/** The history also has the passes that the schedule ran meanwhile. The page's polling reports a failure. */
async function takeStock(run) {
  const [history] = await Promise.allSettled([
    get(`/worker/${run.id}/passes`, { limit: MOST_PASSES }),
    refreshWorkers(),
  ]);
  run.passes = history.value?.filter(({ id }) => id > run.lastEarlierPass) ?? run.passes;
}

const total = ({ passes }, figure) => passes.reduce((sum, { result }) => sum + result[figure], 0);

function summary(run) {
  const further = (figure, verb) => total(run, figure) > 0 && [`, ${verb} `, count(total(run, figure))];
  const changed = [further("rows_updated", "updated"), further("rows_deleted", "deleted")];
  const passes = counted(run.passes.length, "pass", "passes");
  return (
    run.passes.length > 0 && [
      " Copied ",
      counted(total(run, "rows_inserted"), "row"),
      changed,
      " in ",
      passes,
      ".",
    ]
  );
}

function finish(run, result) {
  const { figures } = run;
  if (result.up_to_date && figures?.rows_behind === 0)
    return end(run, `${upToDate(store.workers.get(run.id)).replace(/^./, (first) => first.toUpperCase())}.`, 1);
  end(run, "The pass has finished.", 1, [
    figures?.rows_kept_out > 0 && [
      " Rows that were erased from the target, or left out, stay out: ",
      count(figures.rows_kept_out),
      ". Verify, then Repair, brings them back.",
    ],
    result.rows_waiting > 0 && [" Rows that wait for a related table: ", count(result.rows_waiting), "."],
  ]);
}

function end(run, verdict, progress, notes) {
  const status = [h("strong", verdict), summary(run), notes];
  run.view.show({ status, progress, buttons: [closeButton("Close", "primary")] });
}

const questionsOf = (error) => error?.remedies.filter(answerOf) ?? [];

function fail(run, error) {
  if (questionsOf(error).length > 0) return askToGoOn(run, error);
  const status = [h("strong", "The pass failed."), total(run, "rows_inserted") > 0 && summary(run)];
  const problem = explained(error.message, error.remedies, [run.id]);
  run.view.show({ status, problem, buttons: [closeButton("Close", "primary")] });
}

function askToGoOn(run, error) {
  const asked = error.body.deletes_asked;
  const answers = questionsOf(error).map((remedy) => {
    const switches = Object.fromEntries(remedy.switches.map((name) => [name, true]));
    const onclick = () =>
      catchUp(run, { ...switches, full: true, most_deletes: switches.allow_deletes ? (asked ?? 0) : null });
    const label = () =>
      asked && switches.allow_deletes ? ["Delete ", counted(asked, "row")] : answerOf(remedy).yes;
    return {
      advice: h("span.remedy", `${remedy.goal}: `, h("strong", label())),
      button: h("button.danger", { onclick }, h("span", label())),
    };
  });
  run.view.show({
    status: "This waits until you choose.",
    problem: [message(error.message), answers.map(({ advice }) => advice)],
    buttons: [...answers.map(({ button }) => button), closeButton("Decide later")],
  });
}
