// The form that takes a key.

import { storeKey } from "../api/keys.js";
import { el } from "../ui/dom.js";

const LABELS = { tenant: "API key", operator: "Operator key" };

export function keyForm(kind, role = "admin") {
  const input = el("input", {
    type: "password",
    required: true,
    autocomplete: "off",
    placeholder: "roost_…",
    pattern: "\\s*[!-~]+\\s*",
    title: "A key has no spaces or accents.",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    storeKey(kind, input.value.trim());
  };
  const flags = kind === "operator" ? "--role operator" : `--tenant NAME --role ${role}`;
  return el(
    "form.key-form",
    { onsubmit },
    el("label.field", el("span", LABELS[kind]), input),
    el("button.button.primary", "Use this key"),
    el("p.hint", "It stays in this tab. To make one:", el("code", `roost keys create ${flags}`)),
  );
}
