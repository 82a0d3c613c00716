// The labelling page: a button or its key stores the label, and the next item follows.
import { post } from "./requests.js";

const form = document.querySelector("[data-label]");

form?.addEventListener("submit", async (event) => {
  event.preventDefault();
  form.inert = true; // A second key must not replace the label before the next item is shown.
  try {
    await post(form.dataset.label, { ...Object.fromEntries(new FormData(form)), choice: event.submitter.value });
    location.assign(form.dataset.next);
  } catch (error) {
    form.inert = false;
    form.querySelector("output").textContent = `The label was not stored. ${error.message}`;
  }
});
