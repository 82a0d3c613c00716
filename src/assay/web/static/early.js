// Loaded before the page is drawn, so that it never flashes in the other theme.
const prefersDark = matchMedia("(prefers-color-scheme: dark)").matches;
document.documentElement.dataset.theme = localStorage.theme ?? (prefersDark ? "dark" : "light");

// A filter can be chosen before the other scripts have arrived.
document.addEventListener("change", ({ target }) => target.matches("[data-submit-on-change] select") && target.form.submit());
