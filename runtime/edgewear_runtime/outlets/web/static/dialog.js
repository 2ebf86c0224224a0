// The dialog of a press. Each press gets its own, so a late answer can never touch the next one.
import { $, clone, element, fill } from "./dom.js";
import { notify } from "./notices.js";
import { send } from "./service.js";
import { readWear } from "./wear.js";
import { decimal, fullName, microns, sentence } from "./words.js";

const FIELDS = ["why", "which", "wear", "ago"];
const REFUSALS = {
  stale_life: "A new tool has been entered here meanwhile",
  nothing_to_undo: "Someone has already done this, or it is too far back",
};
const WAITING = "This waits for the present pass to end.";
const UNKNOWN = "The service did not answer, so this may or may not be saved.";

const newId = () => `page-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;

class Dialog {
  constructor(press) {
    this.press = press;
    this.node = fill(clone("dialog"), press);
    this.form = $("form", this.node);
    this.ids = new Map(); // of the events whose fate is unknown, so that trying again has no second effect
    const { form, node } = this;
    for (const name of FIELDS) this.showField(name, press.fields.includes(name));
    this.showField("token", !localStorage.token);
    form.measured.value = press.measured;
    form.wear.autofocus = form.wear.required = Boolean(press.needsWear);
    form.cancel.onclick = () => node.close();
    form.oninput = () => this.say(); // a question holds only for the value that it names
    form.onsubmit = (submitted) => {
      submitted.preventDefault();
      this.submit();
    };
    node.onclose = () => {
      node.remove();
      if (this.saving)
        this.dismiss = notify(`Still saving for ${fullName(press.pocket)}…`, { kind: "lasting" });
      else if (this.ids.size) this.report({ outcome: "unknown" });
    };
  }

  open() {
    document.body.appendChild(this.node).showModal();
  }

  showField(name, shown) {
    this.form[name].disabled = !shown;
    this.form[name].closest("label, fieldset").hidden = !shown;
  }

  // Choices are buttons of their own, so a double press on Save confirms nothing.
  say(text, choices = []) {
    const buttons = choices.map(([label, onclick]) => element("button", label, { type: "button", onclick }));
    const answer = $(".answer", this.node);
    answer.replaceChildren(...(text ? [element("p", text), ...buttons] : []));
    answer.classList.toggle("question", choices.length > 0);
    if (text) answer.scrollIntoView({ block: "nearest" });
  }

  submit() {
    const typed = this.form.wear.value.trim();
    if (!typed && !this.press.needsWear) return this.save();
    const wear = readWear(typed);
    if (!wear) return this.say(`“${typed}” is not a wear. Type a number of µm, such as ${decimal(142.5)}.`);
    if (!wear.ifMm) return this.save(wear.um);
    this.say(`Did you mean ${decimal(wear.um)} mm? That is ${microns(wear.ifMm)}.`, [
      [`Yes, save ${microns(wear.ifMm)}`, () => this.save(wear.ifMm)],
      [`No, save ${microns(wear.um)}`, () => this.save(wear.um, true)],
    ]);
  }

  async save(um, confirm) {
    const { form, press } = this;
    if (this.saving || !form.reportValidity()) return;
    if (!form.token.disabled) localStorage.token = form.token.value.trim();
    const fields = { tool: press.pocket.tool, ...press.event(form, um), confirm };
    const content = JSON.stringify(fields);
    const event = { id: this.ids.get(content) ?? newId(), ...fields };
    this.showSaving(true);
    const answer = await send(press.pocket.machine, event);
    this.showSaving(false);
    this.dismiss?.();
    if (answer.outcome === "unknown") this.ids.set(content, event.id);
    else if (answer.outcome !== "refused") this.ids.clear();
    else if (answer.kind) this.ids.delete(content);
    if (this.node.open && ["refused", "unknown"].includes(answer.outcome)) return this.object(answer, um);
    this.node.close();
    this.report(answer, event);
  }

  // An event that has gone cannot be called back, so Cancel does not pretend to.
  showSaving(saving) {
    const { form } = this;
    this.saving = form.ariaBusy = saving;
    form.save.textContent = saving ? "Saving…" : this.press.save;
    form.cancel.textContent = saving ? "Close" : "Cancel";
    for (const input of form.querySelectorAll("input")) input.readOnly = saving;
    if (saving && $(".answer", form).contains(document.activeElement)) form.save.focus();
    if (saving) this.say();
  }

  object({ outcome, error, kind }, um) {
    this.showField("token", !localStorage.token);
    if (outcome === "unknown")
      return this.say(`${error ? sentence(error) : UNKNOWN} It is safe to try again.`);
    if (kind !== "implausible_measurement")
      return this.say(`Not saved. ${sentence(REFUSALS[kind] ?? error)}`);
    this.say(`Not saved yet. ${sentence(error.replaceAll(" um", "\u00a0µm"))}`, [
      [`Yes, ${microns(um)} is right`, () => this.save(um, true)],
    ]);
  }

  report({ outcome, error, kind }, event) {
    const { press } = this;
    const name = fullName(press.pocket);
    if (outcome === "saved") {
      const reverse = press.reverse(event);
      return notify(press.done(event), { action: [reverse.verb, () => ask(reverse)] });
    }
    if (outcome === "refused") {
      return notify(`Not saved for ${name}. ${sentence(REFUSALS[kind] ?? error)}`, { kind: "failed" });
    }
    const doubt = outcome === "waiting" ? WAITING : UNKNOWN;
    notify(`${name}: ${doubt} It is done once it shows under Entered.`, { kind: "lasting" });
  }
}

export const ask = (press) => new Dialog(press).open();

// With no dialog, for a press that has nothing to ask.
export function doAtOnce(press) {
  const dialog = new Dialog(press);
  if (press.fields.length || !localStorage.token) dialog.open();
  else dialog.save();
}
