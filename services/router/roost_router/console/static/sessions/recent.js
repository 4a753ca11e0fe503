// The tenant's most recent sessions. The API lists by id, so a large tenant is narrowed by time instead.

import { get, path } from "../api/http.js";

const PAGE = 1000;
const KEPT = 5000;
const WINDOW_SECONDS = [7 * 86_400, 86_400, 3600, 300, 30];
const OVERLAP_SECONDS = 10; // A commit can be seen a little after the time that it bears.
const REFRESHES_BETWEEN_LOADS = 20; // Only a whole load notices a session that was deleted.

export class RecentSessions {
  /** Whether the tenant has more than are known here. */
  partial = false;
  #known = new Map();
  #refreshes = 0;

  get newestFirst() {
    return [...this.#known.values()].sort((a, b) => Date.parse(b.updated_at) - Date.parse(a.updated_at));
  }

  async refresh(signal) {
    const kept = this.newestFirst.slice(0, KEPT);
    this.#known = new Map(kept.map((session) => [session.id, session]));
    if (kept.length && (this.partial || this.#refreshes++ < REFRESHES_BETWEEN_LOADS)) {
      await this.#add({ updated_after: before(Date.parse(kept[0].updated_at), OVERLAP_SECONDS) }, signal);
      return;
    }
    const { sessions, more } = await get("sessions", { limit: PAGE }, signal);
    this.#known = new Map(sessions.map((session) => [session.id, session]));
    this.#refreshes = 0;
    this.partial = more;
    for (const seconds of more ? WINDOW_SECONDS : []) {
      if (!(await this.#add({ updated_after: before(Date.now(), seconds) }, signal))) break;
    }
  }

  /** Add the session with exactly this id and those of exactly this user. Finding neither is no error. */
  async lookUp(name, signal) {
    const byId = async () => this.#known.set(name, await get(path`sessions/${name}`, {}, signal));
    await Promise.allSettled([byId(), this.#add({ user: name }, signal)]);
  }

  async #add(filter, signal) {
    const { sessions, more } = await get("sessions", { limit: PAGE, ...filter }, signal);
    for (const session of sessions) this.#known.set(session.id, session);
    return more;
  }
}

function before(ms, seconds) {
  return new Date(ms - seconds * 1000).toISOString();
}
