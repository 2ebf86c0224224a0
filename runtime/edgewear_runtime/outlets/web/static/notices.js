// What became of a press. Good news fades, but not behind a dialog; the rest stays until it is dismissed.
import { $, $$, element } from "./dom.js";

// Returns a function that takes the notice away.
export function notify(text, { action, kind = "fading" } = {}) {
  const notice = element("div", "", { className: kind });
  const dismiss = () => notice.remove();
  const [label, act] = action ?? ["Dismiss"];
  const onclick = () => {
    dismiss();
    act?.();
  };
  notice.append(element("p", text), element("button", label, { onclick }));
  notice.onanimationend = dismiss;
  if (kind === "fading") for (const earlier of $$("#notices .fading")) earlier.remove();
  $("#notices").append(notice);
  return dismiss;
}
