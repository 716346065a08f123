// The page's addresses: `#/view/id`.

export const link = (view, id) => `#/${view}${id ? `/${encodeURIComponent(id)}` : ""}`;

export function currentPlace() {
  const [view, ...id] = location.hash.slice(2).split("/");
  try {
    return { view: view || "chat", id: decodeURIComponent(id.join("/")) };
  } catch {
    return { view, id: id.join("/") };
  }
}

export function go(view, id) {
  location.hash = link(view, id);
}
