// What a view shows in its place when it cannot go on.

import { ApiError } from "../api/http.js";
import { keyForm } from "../keys/form.js";
import { el } from "./dom.js";
import { state } from "./states.js";

export function failure(error) {
  const form = () => keyForm(error.keyKind, /role `(\w+)`/.exec(error.message)?.[1]);
  if (error.code === "missing_key" && error.keyKind === "operator") {
    const why = "Workers serve every tenant, so an operator has a key of their own.";
    return state("keys", "The ring needs an operator key", why, form());
  }
  if (error.code === "missing_key") {
    return state("keys", "Welcome to Roost", "This router checks keys. Give a tenant's key to begin.", form());
  }
  if (error.status === 401) return state("keys", "This key does not work", error.message, form());
  if (error.code === "forbidden") {
    const lack = `${error.message.split(". ")[0]}. Other views may still work with yours.`;
    return state("keys", "This key lacks a role", lack, form());
  }
  if (error.status === 404) return state("doubt", "Not found", error.message);
  if (!(error instanceof ApiError)) reportError(error);
  const again = el("button.button", { type: "button", onclick: () => location.reload() }, "Reload");
  return state("warning", "This cannot be shown", error.message, again);
}
