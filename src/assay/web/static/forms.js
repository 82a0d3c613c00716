// The forms that write: firing a fork, continuing from one, making it a candidate, labelling, and giving the token.
const TYPING_MILLISECONDS = 400;

function dollars(amount) {
  if (amount === null) return "an unknown amount";
  return `$${amount >= 0.1 || !amount ? amount.toFixed(2) : amount.toPrecision(2)}`;
}

/** Shows what `work` says, or what went wrong, in the form's output. */
async function report(form, work) {
  const output = [...form.elements].find((one) => one.matches("output"));
  try {
    const said = await work();
    if (said != null) [output.textContent, output.className] = [said, ""];
  } catch (error) {
    [output.textContent, output.className] = [error.message, "bad"];
  }
}

function parsed(text, what) {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`${what} must be JSON. ${error.message}`);
  }
}

const changed = (field) => "edited" in field.dataset || field.value !== (field.defaultValue ?? "");

function forkOrder(fork) {
  const fields = fork.elements;
  const readers = { model: String, temperature: Number, max_tokens: Number, effort: String, tools: (text) => parsed(text, "The tools") };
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
      content: "blocks" in dataset ? parsed(value, `The ${dataset.role} message`) : value,
    }));
  }
  const [samples, max_cost] = [fields.samples, fields.max_cost].map((field) => Number(field.value));
  return { overrides, samples, max_cost, retry_failed: fields.retry_failed.checked };
}

let asked = 0;

async function estimate(fork) {
  const turn = ++asked;
  const answer = post(`/exchanges/${fork.dataset.exchange}/forks`, { ...forkOrder(fork), dry_run: true });
  await Promise.allSettled([answer]);
  if (turn !== asked) return null; // A later edit or a firing has the output now.
  const plan = await answer;
  const dropped = plan.dropped.map((loss) => ` Drops ${loss}.`).join("");
  const limit = plan.max_tokens ? ` Each may write ${plan.max_tokens.toLocaleString("en")} tokens.` : "";
  if (!plan.planned) return "Already drawn.";
  return `${plan.planned} to draw, for about ${dollars(plan.estimate_usd)}.${limit}${dropped}`;
}

async function fire(fork) {
  asked++;
  fork.elements.status.textContent = "Waiting for the model…";
  let firing;
  try {
    firing = await post(`/exchanges/${fork.dataset.exchange}/forks`, forkOrder(fork));
    const bad = firing.forks.find((one) => one.outcome !== "complete");
    if (bad) throw new Error(`Paid ${dollars(firing.cost_usd)}. Sample ${bad.sample}, ${bad.outcome}: ${bad.detail}`);
    return `Paid ${dollars(firing.cost_usd)}.`;
  } finally {
    const parts = (await fetchPage(location.href))?.querySelectorAll("#answer, #variants");
    for (const fresh of parts ?? []) document.getElementById(fresh.id).replaceWith(fresh);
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

async function label(form, button) {
  const given = { ...Object.fromEntries(new FormData(form)), choice: button.value };
  form.inert = true; // A second key must not replace the label before the next item is shown.
  await post(form.dataset.label, given).catch((error) => {
    form.inert = false;
    throw new Error(`The label was not stored. ${error.message}`);
  });
  location.assign(form.dataset.next);
}

/** Sets the cookie without leaving the page, which may hold an edit. */
async function unlock(form) {
  const page = await fetchPage(`/evals?token=${encodeURIComponent(form.elements.token.value.trim())}`);
  if (!page) throw new Error(UNREACHABLE);
  if (!page.querySelector("#unlock").hidden) throw new Error("That is not the token.");
  const address = new URL(location);
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
  if (document.querySelector("#error")) location.reload();
  form.hidden = true;
  return "";
}

const FORMS = { "#fork": fire, "[data-candidate]": addCandidate, "[data-continue]": continueFrom, "[data-label]": label, "#unlock": unlock };
let typing;

document.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  const selector = Object.keys(FORMS).find((one) => form.matches(one));
  if (!selector) return;
  event.preventDefault();
  clearTimeout(typing);
  button.disabled = true;
  await report(form, () => FORMS[selector](form, button));
  button.disabled = false;
});

document.addEventListener("input", ({ target: { form } }) => {
  if (!form?.matches("#fork")) return;
  clearTimeout(typing);
  typing = setTimeout(() => report(form, () => estimate(form)), TYPING_MILLISECONDS);
});

// Enter in a field would otherwise spend.
document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.matches("#fork input")) event.preventDefault();
});
