// The heading of one session, with the way between its chat and its timeline.

import { href } from "../ui/address.js";
import { el, fill } from "../ui/dom.js";
import { paneHead } from "../ui/split.js";
import { exact } from "../ui/value.js";
import { whose } from "./list.js";

export function sessionHead(view, id) {
  const about = el("p");
  const tab = (name, title) => el("a", { href: href(name, id), "aria-current": name === view && "page" }, title);
  const tabs = el("nav.tabs", { "aria-label": "This session" }, tab("chat", "Chat"), tab("timeline", "Timeline"));
  return {
    node: paneHead(view, [el("h2", exact(id)), about], tabs),
    update: (session) => fill(about, session.created_at, () => whose(session)),
  };
}
