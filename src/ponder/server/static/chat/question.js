// A user's message, with its files.

import { h } from "../base/dom.js";
import { download, fetchBlob } from "../base/files.js";
import { fileCard, thumbnail } from "./attachments.js";

const LONG = 600;

export function question({ turn, position, text, attachments }, session, signal) {
  function file({ name, size, media_type: type }, index) {
    const address = `${session.address}/messages/${position}/attachments/${index}`;
    const card = h(
      "button.file",
      { title: `Download ${name}`, onclick: () => download(address, name) },
      fileCard(name, size),
    );
    // Without its picture, the card still names the file.
    if (type.startsWith("image/"))
      fetchBlob(address).then(
        (blob) => signal.aborted || thumbnail(card, blob),
        () => {},
      );
    return card;
  }

  const scrolls = text.length > LONG || text.split("\n").length > 12;
  const element = h(
    "article.question",
    { "aria-label": "You" },
    attachments.length > 0 && h("div.files", attachments.map(file)),
    text.trim() && h("div.bubble", { dir: "auto", tabindex: scrolls && 0 }, text),
  );
  return { turn, element };
}
