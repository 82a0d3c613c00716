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
  const output = [...form.elements].find((one) => one.matches("output"));
  try {
    [output.textContent, output.className] = [(await work()) ?? output.textContent, ""];
  } catch (error) {
    [output.textContent, output.className] = [error.message, "bad"];
  }
}

const changed = (field) => "edited" in field.dataset || field.value !== (field.defaultValue ?? "");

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
  const [samples, max_cost] = [fields.samples, fields.max_cost].map((field) => Number(field.value));
  return { overrides, samples, max_cost, retry_failed: fields.retry_failed.checked };
}

let asked = 0;

async function estimate() {
  const turn = ++asked;
  const plan = await post(`/exchanges/${fork.dataset.exchange}/forks`, { ...forkOrder(), dry_run: true });
  if (turn !== asked) return null;
  const dropped = plan.dropped.map((loss) => ` Drops ${loss}.`).join("");
  const limit = plan.max_tokens ? ` Each may write ${plan.max_tokens.toLocaleString("en")} tokens.` : "";
  if (!plan.planned) return "Already drawn.";
  return `${plan.planned} to draw, for about ${dollars(plan.estimate_usd)}.${limit}${dropped}`;
}

async function fire() {
  asked++;
  fork.elements.status.textContent = "Waiting for the model…";
  let firing;
  try {
    firing = await post(`/exchanges/${fork.dataset.exchange}/forks`, forkOrder());
    const bad = firing.forks.find((one) => one.outcome !== "complete");
    if (bad) throw new Error(`Paid ${dollars(firing.cost_usd)}. Sample ${bad.sample}, ${bad.outcome}: ${bad.detail}`);
    return `Paid ${dollars(firing.cost_usd)}.`;
  } finally {
    const variants = (await fetchPage(location.href))?.querySelector("#variants");
    if (variants) document.querySelector("#variants").replaceWith(variants);
    document.getElementById(`variant-${firing?.variant}`)?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
}

/** One button gives the estimate, and another, which it reveals, spends. */
async function continueFrom(form, button) {
  const order = { max_cost: Number(form.elements.cap.value), dry_run: button.value !== "start" };
  const answer = await post(`/forks/${form.dataset.continue}/continue`, order);
  if (!order.dry_run || !answer.planned) return location.assign(`/runs/${answer.run_id}/compare`);
  form.querySelector("[hidden]")?.removeAttribute("hidden");
  const cost = `It should cost about ${dollars(answer.estimate_usd)}.`;
  if (answer.warning) throw new Error(`${answer.warning} ${cost}`);
  return cost;
}

/** As `continueFrom`, for running the whole eval with a variant's edit. */
async function addCandidate(form, button) {
  const order = { max_cost: Number(form.elements.cap.value), dry_run: button.value !== "start" };
  const answer = await post(`/forks/${form.dataset.candidate}/candidate`, order);
  if (!order.dry_run) return location.assign(`/evals/${encodeURIComponent(answer.eval)}`);
  form.querySelector("[hidden]")?.removeAttribute("hidden");
  return `It adds the candidate ${answer.candidate}: ${answer.planned} to run, for about ${dollars(answer.estimate_usd)}.`;
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  const work = form === fork ? fire : form.dataset.candidate ? addCandidate : form.dataset.continue ? continueFrom : null;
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
