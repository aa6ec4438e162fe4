// Which workers get live figures, and how often. Who lags can only be told from everyone's.

import { $ } from "../shared/dom.js";
import { onChange, refreshLive, store } from "../shared/store.js";

const ON_SCREEN_SECONDS = 60;
const OFF_SCREEN_SECONDS = 300;
const LOOK_SECONDS = 5;

const askedAt = new Map();
let onScreen = [];
let timer;

export function startCounting() {
  onChange((passed) => {
    // Off screen, the pass's own counts will do.
    for (const { id } of passed) if (onScreen.includes(id)) askedAt.delete(id);
  });
  setInterval(askForLive, LOOK_SECONDS * 1000);
  document.addEventListener("visibilitychange", askForLive);
}

export function countFirst(ids) {
  onScreen = ids;
  // Rows that only flash by while someone types a search aren't worth a count.
  clearTimeout(timer);
  timer = setTimeout(askForLive, document.activeElement === $("#search") ? 300 : 0);
}

export const isEveryoneCounted = () =>
  [...store.workers.values()].every(({ id, sealed_at: sealed }) => sealed || store.live.get(id)?.measured_at);

function askForLive() {
  if (document.hidden || $("#workers").hidden) return;
  const olderThan = (seconds) => (id) =>
    store.workers.get(id)?.sealed_at === null && Date.now() - (askedAt.get(id) ?? 0) >= seconds * 1000;
  const ids = new Set([
    ...onScreen.filter(olderThan(ON_SCREEN_SECONDS)),
    ...[...store.workers.keys()].filter(olderThan(OFF_SCREEN_SECONDS)),
  ]);
  for (const id of ids) askedAt.set(id, Date.now());
  refreshLive([...ids]);
}
