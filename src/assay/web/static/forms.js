// The forms that write: firing a fork, continuing from one, and judging a pair.
import { fetchPage, post } from "./requests.js";

const TYPING_MILLISECONDS = 400;
const fork = document.querySelector("#fork");

function dollars(amount) {
  if (amount === null) return "an unknown amount";
  return `$${amount >= 0.1 || !amount ? amount.toFixed(2) : amount.toPrecision(2)}`;
}

/** Shows what `work` says, or what went wrong, in the form's output. */
async function report(form, work) {
  const output = form.querySelector("output");
  try {
    [output.textContent, output.className] = [(await work()) ?? output.textContent, ""];
  } catch (error) {
    [output.textContent, output.className] = [error.message, "bad"];
  }
}

// Browsers change line ends in a textarea, so "changed" is against how the field first read.
const initial = new Map([...(fork?.elements ?? [])].map((field) => [field, field.value]));
const changed = (field) => field.value !== initial.get(field);

function forkOrder() {
  const fields = fork.elements;
  const readers = { model: String, temperature: Number, max_tokens: Number, effort: String, tools: JSON.parse };
  const overrides = { thinking_off: fields.thinking_off.checked };
  for (const [name, read] of Object.entries(readers)) {
    if (changed(fields[name]) && fields[name].value) overrides[name] = read(fields[name].value);
  }
  if (changed(fields.system_prompt)) overrides.system_prompt = fields.system_prompt.value;
  const messages = [...fork.querySelectorAll("[data-role]")];
  if (messages.some(changed)) {
    overrides.user_messages = messages.map(({ dataset, value }) => ({
      role: dataset.role,
      content: "blocks" in dataset ? JSON.parse(value) : value,
    }));
  }
  return { overrides, samples: Number(fields.samples.value), max_cost: Number(fields.max_cost.value) };
}

let asked = 0;

async function estimate() {
  const turn = ++asked;
  const plan = await post(`/exchanges/${fork.dataset.exchange}/forks`, { ...forkOrder(), dry_run: true });
  if (turn !== asked) return null;
  const dropped = plan.dropped.map((loss) => ` Drops ${loss}.`).join("");
  return plan.planned ? `${plan.planned} to draw, for about ${dollars(plan.estimate_usd)}.${dropped}` : "Already drawn.";
}

async function fire() {
  asked++;
  fork.querySelector("output").textContent = "Waiting for the model…";
  try {
    return `Paid ${dollars((await post(`/exchanges/${fork.dataset.exchange}/forks`, forkOrder())).cost_usd)}.`;
  } finally {
    const variants = (await fetchPage(location.href))?.querySelector("#variants");
    if (variants) document.querySelector("#variants").replaceWith(variants);
    variants?.querySelector("article:last-child")?.scrollIntoView({ block: "nearest" });
  }
}

/** The first press gives the estimate, and the second spends. */
async function continueFrom(form) {
  const cap = Number(fork.elements.max_cost.value);
  const answer = await post(`/forks/${form.dataset.continue}/continue`, { max_cost: cap, dry_run: !form.dataset.sure });
  if (form.dataset.sure || !answer.planned) return location.assign(`/runs/${answer.run_id}/compare`);
  form.dataset.sure = "yes";
  form.querySelector("button").textContent = "Continue";
  return `About ${dollars(answer.estimate_usd)}, capped at ${dollars(cap)}.`;
}

async function judge(form, button) {
  await post(`/versus/labels/${form.dataset.pair}`, { choice: button.value, dimension: form.dataset.dimension });
  location.assign(form.dataset.next);
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  const work = form === fork ? fire : form.dataset.continue ? continueFrom : form.dataset.pair ? judge : null;
  if (!work) return;
  event.preventDefault();
  clearTimeout(typing);
  button.disabled = true;
  await report(form, () => work(form, button));
  button.disabled = false;
});

let typing;
fork?.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => report(fork, estimate), TYPING_MILLISECONDS);
});
// Enter in a field would otherwise spend.
fork?.addEventListener("keydown", (event) => event.key === "Enter" && event.target.matches("input") && event.preventDefault());
