// Which chat to open: the one that this browser had last, or a new one.

import { api, path } from "../base/api.js";
import { h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { browser } from "../base/remembered.js";
import { currentPlace, go } from "../shell/places.js";

const slot = (me) => `chat.${me.name}`;

export const rememberChat = (me, id) => browser.set(slot(me), id);

export async function resumedChat(me) {
  return (await lastChat(me)) ?? api.post("sessions", {});
}

/** A new chat has the settings of the last one. If that is still empty, it will do. */
export async function startChat(me) {
  const last = await lastChat(me);
  const { id } = last?.message_count === 0 ? last : await api.post("sessions", { like: last?.id });
  if (currentPlace().view === "chat" && currentPlace().id === id) document.querySelector("textarea")?.focus();
  go("chat", id);
}

async function lastChat(me) {
  const { view, id: shown } = currentPlace();
  const id = (view === "chat" && shown) || browser.get(slot(me));
  if (!id) return null;
  return api.get(path`sessions/${id}?limit=1`).catch((error) => {
    if (error.status !== 404 && error.status !== 400) throw error;
    return null;
  });
}

export function newChatButton(me) {
  return h("button.button.new-chat", { onclick: () => startChat(me) }, icon("plus"), "New chat");
}
