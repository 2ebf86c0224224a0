// The dialog behind Replaced, Measured and Undo. It names the tool, since the ranking may move under a finger.
const WORDS = {
  tool_replaced: ["New tool in", "Its wear and its pass count start again from zero.", "Yes, replaced", "Replacement saved for"],
  wear_measured: ["Measurement of", "As measured after its last pass. The estimate is corrected at once.", "Save", "Measurement saved for"],
  undo: ["Undo on", "Takes back this tool's last replacement or measurement.", "Undo it", "Undone on"],
};

const $ = (selector) => document.querySelector(selector);
const [dialog, form] = [$("dialog"), $("form")];

// A link that ends in #token=... unlocks the buttons. Browsers do not send that part to any server.
const linked = location.hash.match(/^#token=(.+)/);
if (linked) {
  localStorage.token = linked[1];
  history.replaceState(null, "", location.pathname);
}

function showField(name, shown) {
  $(`#${name}-field`).hidden = form[name].disabled = !shown;
}

async function send(machine, event) {
  const response = await fetch(`api/events?${new URLSearchParams({ machine })}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${localStorage.token}`, "Content-Type": "application/json" },
    body: JSON.stringify(event),
    signal: AbortSignal.timeout(10000),
  }).catch(() => null);
  if (!response) return "The service did not answer. It is safe to try again.";
  if (response.status === 401) {
    delete localStorage.token;
    showField("token", true);
  }
  return response.ok ? "" : (await response.json().catch(() => ({ error: response.statusText }))).error;
}

export function ask(type, tool, afterwards) {
  const [title, explanation, confirm, done] = WORDS[type];
  const name = `${tool.tool}, ${tool.machine}`;
  // One id for the dialog, so that trying again after a lost answer has no second effect.
  const id = `page-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;
  // Straight after a replacement, the tool worth measuring is the one that came out.
  const removed = type === "wear_measured" && tool.pass === 0 && tool.life > 1;
  form.reset();
  $("dialog h2").textContent = `${title} ${name}`;
  $("#explanation").textContent = removed ? "For the old tool that was just taken out, not the new one." : explanation;
  $("#confirm").textContent = confirm;
  $("#refusal").textContent = $("#done").textContent = "";
  showField("wear", type === "wear_measured");
  showField("token", !localStorage.token);
  form.onsubmit = async (submitted) => {
    submitted.preventDefault();
    if (!form.token.disabled) localStorage.token = form.token.value.trim();
    const when = removed ? { life: tool.life - 1 } : { pass: tool.pass };
    const measured = type === "wear_measured" && { wear_um: form.wear.valueAsNumber, ...when };
    $("#confirm").disabled = true;
    // With the life on screen, the service refuses it if someone else has replaced the tool meanwhile.
    $("#refusal").textContent = await send(tool.machine, { id, type, tool: tool.tool, life: tool.life, ...measured });
    $("#confirm").disabled = false;
    if ($("#refusal").textContent) return;
    dialog.close();
    $("#done").textContent = `${done} ${name}`;
    afterwards();
  };
  dialog.showModal();
}

$("#cancel").addEventListener("click", () => dialog.close());
$("#done").addEventListener("animationend", () => ($("#done").textContent = ""));
