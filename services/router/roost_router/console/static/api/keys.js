// The tab's two keys, a tenant's and an operator's. They live in sessionStorage, so they go when the tab does.

const news = new EventTarget();

export function storedKey(kind) {
  return sessionStorage.getItem(`roost.key.${kind}`) ?? "";
}

export function storeKey(kind, key) {
  if (key) sessionStorage.setItem(`roost.key.${kind}`, key);
  else sessionStorage.removeItem(`roost.key.${kind}`);
  news.dispatchEvent(new Event("change"));
}

export function onKeysChange(listener) {
  news.addEventListener("change", listener);
}

/** Tell the page that this router checks keys. Until then, none is asked for. */
export function keysNeeded() {
  news.dispatchEvent(new Event("needed"));
}

export function onKeysNeeded(listener) {
  news.addEventListener("needed", listener);
}
