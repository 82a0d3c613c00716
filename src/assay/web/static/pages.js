// What every page does: keys, parts that load when opened, and parts that follow a run live.
// All HTML that is put in here comes from the server's templates, which escape it.
import "./forms.js";
import "./labels.js";
import { fetchPage } from "./requests.js";

const LIVE_MILLISECONDS = 1500;
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

async function loadOpenParts() {
  for (const part of all("[data-load]").filter((one) => !one.closest("details:not([open])"))) {
    const address = part.dataset.load;
    delete part.dataset.load;
    const page = await fetchPage(address);
    if (page) part.replaceChildren(...page.body.childNodes);
    else part.dataset.load = address;
  }
}

/** What is open stays open, where it was scrolled to and with its focus. */
function swap(region, fresh) {
  const focused = document.activeElement;
  const scrolled = all("details[open] pre", region).map((one) => [one, one.scrollTop]);
  for (const open of all("details[id][open]", region)) fresh.querySelector(`#${open.id}`)?.replaceWith(open);
  region.replaceWith(fresh);
  for (const [one, top] of scrolled) one.scrollTop = top;
  const again = focused.isConnected ? focused : document.getElementById(focused.closest("[id]")?.id);
  (again?.matches("details") ? again.querySelector("summary") : again)?.focus({ preventScroll: true });
}

let shown = document.querySelector("[data-live]")?.outerHTML;

async function follow() {
  const region = document.querySelector("[data-live]");
  if (!region) return;
  const place = [...region.parentElement.children].indexOf(region);
  const fresh = document.hidden ? null : (await fetchPage(location.href))?.querySelector("main").children[place];
  const isBusy = getSelection().toString() || region.querySelector("input:focus, select:focus");
  if (fresh && fresh.outerHTML !== shown && !isBusy) {
    shown = fresh.outerHTML;
    swap(region, fresh);
    loadOpenParts();
  }
  setTimeout(follow, LIVE_MILLISECONDS);
}

function onKey(event) {
  if (event.key === "Escape") document.activeElement.blur();
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, textarea, select")) return;
  if (document.querySelector("dialog[open]")) return;
  const rows = all("[data-row]");
  const step = { j: 1, k: -1 }[event.key];
  const target = all("[data-key]").find((one) => one.dataset.key === event.key && !one.closest("[inert]"));
  if (step) rows[Math.max(0, rows.indexOf(document.activeElement) + step)]?.focus();
  else if (!target || event.repeat) return; // A held key must not judge pairs unseen.
  else if (target.matches("input")) target.focus();
  else target.click();
  event.preventDefault();
}

document.addEventListener("keydown", onKey);
document.addEventListener("toggle", loadOpenParts, true);
document.querySelector("#keys").onclick = () => document.querySelector("dialog").showModal();
document.querySelector("#theme").onclick = () => {
  const settings = document.documentElement.dataset;
  localStorage.theme = settings.theme = settings.theme === "dark" ? "light" : "dark";
};
document.getElementById(location.hash.slice(1))?.setAttribute("open", "");
loadOpenParts();
setTimeout(follow, LIVE_MILLISECONDS);
