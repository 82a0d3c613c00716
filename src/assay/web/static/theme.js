// Loaded before the page is drawn, so that it never flashes in the other theme.
const prefersDark = matchMedia("(prefers-color-scheme: dark)").matches;
document.documentElement.dataset.theme = localStorage.theme ?? (prefersDark ? "dark" : "light");
