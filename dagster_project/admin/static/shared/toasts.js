// Short messages in a strip of their own below the page, where they cover nothing.

import { $, h } from "./dom.js";
import { message } from "./format.js";

const SECONDS = 12;
const AT_ONCE = 2;

const strip = $("#toasts");

/** An error stays until it is dismissed. `action` replaces Dismiss, and `key` is for `keepToasts`. */
export function toast(kind, text, { key = null, action = { label: "Dismiss" } } = {}) {
  const onclick = () => {
    element.remove();
    action.work?.();
  };
  const element = h(
    `div.toast.${kind}`,
    { role: kind === "error" ? "alert" : "status", "data-key": key },
    h("p", message(text)),
    h("button.small.ghost", { onclick }, action.label),
  );
  strip.append(element);
  if (strip.childElementCount > AT_ONCE) ($(".toast:not(.error)", strip) ?? strip.firstElementChild).remove();
  if (kind === "error") return;
  const timer = setInterval(() => {
    if (element.matches(":hover, :focus-within") || $("dialog[open]")) return;
    element.remove();
    clearInterval(timer);
  }, SECONDS * 1000);
}

/** Removes the keyed toasts whose key is not among those that are left. */
export function keepToasts(keys) {
  for (const element of [...strip.children]) {
    if (element.dataset.key && !keys.includes(Number(element.dataset.key))) element.remove();
  }
}
