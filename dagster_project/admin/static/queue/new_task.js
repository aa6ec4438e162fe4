// The dialog that adds a task.

import { get, post, toJson } from "../shared/api.js";
import { $ } from "../shared/dom.js";
import { clearErrors, fillOptions, onSubmit, showError } from "../shared/forms.js";

const dialog = $("#new-task");
const form = $("form", dialog);
let types = [];

export function startNewTask(onAdded) {
  $("#add-task").onclick = open;
  form.task_type.addEventListener("change", showExample);
  onSubmit(form, async () => {
    await post("/queue/tasks", {
      task_type: form.task_type.value,
      parameters: form.parameters.value,
      priority: form.priority.value,
      run_after: form.run_after.value ? new Date(form.run_after.value).toISOString() : null,
    });
    dialog.close();
    onAdded();
  });
}

async function open() {
  form.reset();
  clearErrors(form);
  dialog.showModal();
  try {
    types = await get("/queue/types");
    fillOptions(
      form.task_type,
      types.map(({ name }) => name),
    );
    showExample();
  } catch (error) {
    showError(form, error);
  }
}

function showExample() {
  const type = types.find(({ name }) => name === form.task_type.value);
  form.parameters.value = toJson(type.example, 2);
}
