// All that the page asks of the service.
const READ_MS = 5000;
const SAVE_MS = 10_000;

export const keyOf = ({ machine, tool }) => `${machine}/${tool}`; // no name holds a slash

// A link that ends in #token=... unlocks the buttons. Browsers do not send that part to any server.
function takeLinkedToken() {
  const linked = location.hash.match(/^#token=(.+)/);
  if (!linked) return;
  localStorage.token = linked[1];
  history.replaceState(null, "", location.pathname);
}
takeLinkedToken();
addEventListener("hashchange", takeLinkedToken);

// Null if the service does not answer.
export function read(what, pocket) {
  const query = pocket ? `?${new URLSearchParams({ machine: pocket.machine, tool: pocket.tool })}` : "";
  return fetch(`api/${what}${query}`, { signal: AbortSignal.timeout(READ_MS) })
    .then((response) => (response.ok ? response.json() : null))
    .catch(() => null);
}

// Each tool is its estimate, with what it calls for and its reasons in words.
export async function readPlant() {
  const plant = await read("tools");
  const described = (tool, index) => ({
    ...tool,
    ...plant.calls[index],
    entered: plant.entered[index],
    why: tool.reasons.map((reason) => plant.words[reason]),
  });
  return plant && { ...plant, tools: plant.tools.map(described) };
}

// The outcome is "saved", "waiting" for its turn, "refused", or "unknown".
export async function send(machine, event) {
  try {
    const response = await fetch(`api/events?${new URLSearchParams({ machine })}`, {
      method: "POST",
      headers: { Authorization: `Bearer ${localStorage.token}`, "Content-Type": "application/json" },
      body: JSON.stringify(event),
      signal: AbortSignal.timeout(SAVE_MS),
    });
    const { id, waiting, error, kind } = await response.json();
    if (response.status === 401) delete localStorage.token;
    if (response.ok && id === event.id) return { outcome: waiting ? "waiting" : "saved" };
    return { outcome: error && kind !== "not_stored" ? "refused" : "unknown", error, kind };
  } catch {
    return { outcome: "unknown" };
  } finally {
    dispatchEvent(new Event("sent"));
  }
}
