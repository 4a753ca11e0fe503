// Requests to the public API. Addresses are relative, so the console also works behind a path prefix.

import { parse, parseOrText, stringify } from "./json.js";
import { keysNeeded, storedKey } from "./keys.js";

const ANSWER_SECONDS = 30;

export class ApiError extends Error {
  constructor(status, code, message, keyKind = "tenant") {
    super(message);
    Object.assign(this, { status, code, keyKind });
  }

  /** Whether the same request may well succeed in a moment. */
  get passing() {
    return this.status === 0 || this.status >= 500;
  }
}

export function unreachable() {
  return new ApiError(0, "unreachable", "The router is not answering.");
}

/** A template tag that encodes each value as one segment: path`sessions/${id}`. */
export function path(fixed, ...names) {
  if (names.some((name) => name === "." || name === "..")) {
    throw new ApiError(400, "unaddressable", "A browser cannot ask for an id that is only dots. Use `roost events`.");
  }
  return String.raw(fixed, ...names.map(encodeURIComponent));
}

export function randomId(bytes) {
  return Array.from(crypto.getRandomValues(new Uint8Array(bytes)), (b) => b.toString(16).padStart(2, "0")).join("");
}

export function get(route, query, signal) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  return json(given.length ? `${route}?${new URLSearchParams(given)}` : route, {}, signal);
}

export function post(route, body = {}, headers = {}) {
  const own = { "content-type": "application/json", ...headers };
  return json(route, { method: "POST", body: stringify(body), headers: own });
}

/** The response, if it is a success. Anything else is an ApiError. */
export async function request(route, options) {
  const keyKind = route.startsWith("cluster") ? "operator" : "tenant";
  const key = storedKey(keyKind);
  const headers = { ...options.headers, ...(key && { authorization: `Bearer ${key}` }) };
  const response = await fetch(`v1/${route}`, { ...options, headers, cache: "no-store" }).catch(lost);
  if (key || response.status === 401) keysNeeded();
  if (response.ok) return response;
  const error = parseOrText(await response.text().catch(lost))?.error;
  const message = error?.message ?? `The router, or a proxy before it, answered ${response.status}.`;
  throw new ApiError(response.status, error?.code ?? "http_error", message, keyKind);
}

async function json(route, options, signal) {
  const limit = AbortSignal.timeout(ANSWER_SECONDS * 1000);
  const response = await request(route, { ...options, signal: signal ? AbortSignal.any([signal, limit]) : limit });
  return parse(await response.text().catch(lost));
}

function lost(error) {
  throw error.name === "AbortError" ? error : unreachable();
}
