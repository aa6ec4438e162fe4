// The settings that are changed in the grid itself, and saved at once.

import { h, patch } from "../shared/dom.js";
import { saveWorker, store } from "../shared/store.js";
import { toast } from "../shared/toasts.js";

export function flag(id, name, label, title) {
  const box = h("input", { type: "checkbox", name, title, "aria-label": `${label}, worker ${id}` });
  const save = inTurn(box);
  box.addEventListener("change", async () => {
    try {
      await save({ id, [name]: box.checked });
    } catch (error) {
      box.checked = store.workers.get(id)?.[name];
      toast("error", `Worker ${id} was not changed. ${error.message}`);
    }
  });
  return box;
}

export function intervalField(id) {
  const input = h("input", { type: "number", min: 1, "aria-label": `Interval (sec), worker ${id}` });
  const note = h("p.field-error", { role: "alert" });
  const save = inTurn(input);
  let isTyped = false;

  function settle() {
    isTyped = false;
    input.ariaInvalid = null;
    note.replaceChildren();
    input.value = store.workers.get(id).interval_seconds;
  }

  input.addEventListener("input", () => (isTyped = true));
  input.addEventListener("keydown", ({ key }) => key === "Escape" && settle());
  input.addEventListener(
    "blur",
    () => input.value === `${store.workers.get(id)?.interval_seconds}` && settle(),
  );
  input.addEventListener("change", async () => {
    const typed = input.value;
    try {
      await save({ id, interval_seconds: typed });
      if (input.value === typed) settle();
    } catch (error) {
      input.ariaInvalid = "true";
      patch(note, error.message.replace("interval_seconds: ", ""), " Esc puts the old value back.");
    }
  });

  function show(seconds) {
    if (!isTyped && input.value !== `${seconds}`) input.value = seconds;
  }

  return { input, note, show };
}

/** Saves a control's changes one after another, so that the last one made is the one that stays. */
function inTurn(control) {
  let last = Promise.resolve();
  return (changes) => {
    const send = () => saveWorker(changes);
    const own = last.then(send, send).finally(() => last === own && (control.ariaBusy = null));
    control.ariaBusy = "true";
    return (last = own);
  };
}
