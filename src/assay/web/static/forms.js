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

const changed = (field) => field.value !== (field.defaultValue ?? "");

function forkOrder() {
  const fields = fork.elements;
  const readers = { model: String, temperature: Number, max_tokens: Number, effort: String, tools: JSON.parse };
  const overrides = { thinking_off: fields.thinking_off.checked };
  for (const [name, read] of Object.entries(readers)) {
    if (!changed(fields[name])) continue;
    if (!fields[name].value) throw new Error(`A fork can change ${name}, but not leave it out. Give it a value.`);
    overrides[name] = read(fields[name].value);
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
    const firing = await post(`/exchanges/${fork.dataset.exchange}/forks`, forkOrder());
    const bad = firing.forks.find((one) => one.outcome !== "complete");
    if (bad) throw new Error(`Paid ${dollars(firing.cost_usd)}. Sample ${bad.sample}, ${bad.outcome}: ${bad.detail}`);
    return `Paid ${dollars(firing.cost_usd)}.`;
  } finally {
    const variants = (await fetchPage(location.href))?.querySelector("#variants");
    if (variants) document.querySelector("#variants").replaceWith(variants);
    variants?.querySelector("article:last-child")?.scrollIntoView({ block: "nearest" });
  }
}

/** One button gives the estimate, and another, which it reveals, spends. */
async function continueFrom(form, button) {
  const order = { max_cost: Number(form.elements.cap.value), dry_run: button.value !== "start" };
  const answer = await post(`/forks/${form.dataset.continue}/continue`, order);
  if (!order.dry_run || !answer.planned) return location.assign(`/runs/${answer.run_id}/compare`);
  form.querySelector("[hidden]")?.removeAttribute("hidden");
  return `It should cost about ${dollars(answer.estimate_usd)}.`;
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
fork?.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.matches("input")) event.preventDefault();
});
