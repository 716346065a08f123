// Hands text and files to the user.

import { request } from "./api.js";
import { h } from "./dom.js";

export async function fetchBlob(address) {
  return (await request("GET", address)).blob();
}

/** A plain link could not carry the key. */
export async function download(address, name) {
  const href = URL.createObjectURL(await fetchBlob(address));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // A page on plain HTTP, as a phone on the same network sees it, has no `navigator.clipboard`.
  const write = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", write, { once: true });
  document.execCommand("copy");
}
