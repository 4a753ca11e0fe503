// Addresses: `#/view` is a view's list, and `#/view/id` one of its items. An empty id is a new one.

export function href(view, id) {
  return id === undefined ? `#/${view}` : `#/${view}/${encodeURIComponent(id)}`;
}

export function currentPlace() {
  const [, view, id] = location.hash.split("/");
  try {
    return { view, id: id && decodeURIComponent(id) };
  } catch {
    return { view, id }; // Typed by hand, with a bare `%`.
  }
}
