/** Null if the server is away, as it may be for a moment. */
export async function fetchPage(address) {
  const response = await fetch(address).catch(() => null);
  return response?.ok ? new DOMParser().parseFromString(await response.text(), "text/html") : null;
}

/** Throws with the server's own explanation. */
export async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(`/api${path}`, { method: "POST", headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The server cannot be reached. What you typed is still here: start `assay ui` and try again.");
  });
  const answer = await response.json().catch(() => ({ error: `The server failed with status ${response.status}.` }));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}
