// What every page does: keys, parts that load when opened, and parts that follow a run live.
// The scripts run before the page is drawn and listen on the document, so nothing can be used before it works.
// All HTML that is put in here comes from the server's templates, which escape it.
const LIVE_MILLISECONDS = 1500;
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

async function loadOpenParts() {
  for (const part of all("[data-load]").filter((one) => !one.closest("details:not([open])"))) {
    const address = part.dataset.load;
    if (!address) continue; // Another call has taken it meanwhile.
    delete part.dataset.load;
    const page = await fetchPage(address);
    if (page) part.replaceChildren(...(page.querySelector("main") ?? page.body).childNodes);
    else part.dataset.load = address;
  }
}

/** What is open stays open, where it was scrolled to and with its focus. */
function swap(region, fresh) {
  const focused = document.activeElement;
  const scrolled = all("details[open] pre", region).map((one) => [one, one.scrollTop]);
  for (const open of all("details[id][open]", region)) fresh.querySelector(`#${CSS.escape(open.id)}`)?.replaceWith(open);
  region.replaceWith(fresh);
  for (const [one, top] of scrolled) one.scrollTop = top;
  const again = focused.isConnected ? focused : document.getElementById(focused.closest("[id]")?.id);
  (again?.matches("details") ? again.querySelector("summary") : again)?.focus({ preventScroll: true });
}

async function follow(shown) {
  const region = document.querySelector("[data-live]");
  if (!region) return;
  const place = [...region.parentElement.children].indexOf(region);
  const main = document.hidden ? null : (await fetchPage(location.href))?.querySelector("main");
  const fresh = main?.querySelector("#error") ? null : main?.children[place];
  const isEdited = all("input", region).some((one) => one.value !== one.defaultValue);
  const isBusy = getSelection().toString() || isEdited || region.querySelector("input:focus, select:focus");
  if (fresh && fresh.outerHTML !== shown && !isBusy) {
    shown = fresh.outerHTML;
    swap(region, fresh);
  }
  loadOpenParts();
  setTimeout(follow, LIVE_MILLISECONDS, shown);
}

function onKey(event) {
  if (event.key === "Escape") document.activeElement.blur();
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, textarea, select")) return;
  if (document.querySelector("dialog[open]")) return;
  const rows = all("[data-row]").filter((one) => one.checkVisibility());
  const step = { j: 1, k: -1 }[event.key];
  const target = all("[data-key]").find((one) => one.dataset.key === event.key && !one.closest("[inert]"));
  const at = rows.indexOf(document.activeElement);
  if (step) (at < 0 ? rows.find((one) => one.getBoundingClientRect().top >= 0) : rows[at + step])?.focus();
  else if (!target || event.repeat) return; // A held key must not judge pairs unseen.
  else if (target.matches("input")) target.focus();
  else target.click();
  event.preventDefault();
}

const settings = document.documentElement.dataset;
settings.theme = localStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");

document.addEventListener("keydown", onKey);
document.addEventListener("toggle", loadOpenParts, true);
document.addEventListener("change", ({ target }) => target.matches("[data-submit-on-change] select") && target.form.submit());
document.addEventListener("click", ({ target }) => {
  if (target.id === "keys") document.querySelector("dialog").showModal();
  if (target.id === "theme") localStorage.theme = settings.theme = settings.theme === "dark" ? "light" : "dark";
});
document.addEventListener("DOMContentLoaded", () => {
  document.getElementById(location.hash.slice(1))?.setAttribute("open", "");
  setTimeout(follow, LIVE_MILLISECONDS, document.querySelector("[data-live]")?.outerHTML);
  loadOpenParts();
});
