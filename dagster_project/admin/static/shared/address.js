// The part of the address after "#": the tab, an open worker, and the tab's filters. A reload keeps them all.

const TABS = ["workers", "migration", "queue"];
const queries = new Map();

export function address() {
  const [, name, id, query] = location.hash.match(/^#?(\w*)(?:\/(\d+))?[^?]*\??(.*)/);
  const workerId = name === "worker" && id ? Number(id) : null;
  return { tab: TABS.includes(name) ? name : "workers", workerId, query };
}

/** Calls `apply` with the tab's filters, now and whenever the address brings others. */
export function onFilters(tab, apply) {
  function follow() {
    const { tab: current, query } = address();
    if (current !== tab) return;
    // A link names only the tab or the worker, and the filters stay as they were.
    if (query && query !== queries.get(tab)) {
      queries.set(tab, query);
      apply(Object.fromEntries(new URLSearchParams(query)));
    }
    write();
  }
  addEventListener("hashchange", follow);
  follow();
}

/** Values that equal their default are left out. */
export function keepFilters(tab, values, defaults) {
  const chosen = Object.entries(values).filter(([name, value]) => value !== defaults[name]);
  queries.set(tab, `${new URLSearchParams(chosen)}`);
  write();
}

export const leaveWorker = () => write(null);

function write(workerId = address().workerId) {
  const { tab } = address();
  const query = queries.get(tab);
  history.replaceState(null, "", `#${workerId ? `worker/${workerId}` : tab}${query ? `?${query}` : ""}`);
}
