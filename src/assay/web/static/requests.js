// Talking to the server, and saying so when it cannot be reached or refuses the token.
const UNREACHABLE = "The server cannot be reached. What you typed is still here: start `assay ui` and try again.";

async function send(address, options) {
  const response = await fetch(address, options).catch(() => null);
  document.querySelector("#offline").hidden = response !== null;
  if (response?.status === 401) document.querySelector("#unlock").hidden = false;
  return response;
}

/** Null if the server is away. A page that reports an error is returned like any other. */
async function fetchPage(address) {
  const text = await (await send(address))?.text().catch(() => null);
  return text ? new DOMParser().parseFromString(text, "text/html") : null;
}

/** Throws with the server's own explanation. */
async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await send(`/api${path}`, { method: "POST", headers, body: JSON.stringify(body) });
  if (!response) throw new Error(UNREACHABLE);
  if (response.status === 401) throw new Error("This needs the token. Enter it at the top of the page, and try again.");
  const answer = await response.json().catch(() => ({ error: `The server failed with status ${response.status}.` }));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}
