// The chat: a header, the transcript and the composer, kept current by the session's events.

import { fill } from "../base/dom.js";
import { follow } from "../base/events.js";
import { emptyState, pageHead } from "../shell/frame.js";
import { go, link } from "../shell/places.js";
import { Composer } from "./composer.js";
import { Header } from "./header.js";
import { Session } from "./session.js";
import { newChatButton, rememberChat, resumedChat } from "./start.js";
import { Transcript } from "./transcript.js";

export async function chatView({ main, id, me, signal, sidebar }) {
  const session = new Session(id || (await resumedChat(me)).id);

  function gone() {
    if (signal.aborted) return;
    sidebar.sessions.refresh();
    fill(
      main,
      pageHead("Chat"),
      emptyState("This chat is gone", "It was deleted, or it is another user's.", newChatButton(me)),
    );
  }

  const opened = await session.read().catch((error) => (error.status === 404 ? null : Promise.reject(error)));
  if (!opened) return gone();
  session.update(opened);
  const transcript = new Transcript(session, signal);
  await transcript.open(opened.messages);
  if (signal.aborted) return;

  const header = new Header(session, me);
  const composer = new Composer(session, me, signal, {
    turn: () => transcript.toEnd(),
    pick_effort: () => header.pickEffort(),
    pick_model: () => header.pickModel(),
    pick_agent: () => header.pickAgent(),
    switch: (result) => go("chat", result.session.id),
  });

  function showTurn() {
    header.waitWith(transcript.last?.waitingHeader);
    composer.running = Boolean(transcript.last?.running);
  }

  function onEvent(name, data) {
    if (name === "deleted") return gone();
    if (name === "session") {
      session.update(data);
      return sidebar.sessions.refresh();
    }
    transcript.apply(name, data);
    showTurn();
  }

  history.replaceState(null, "", link("chat", session.id));
  rememberChat(me, session.id);
  sidebar.moved();
  fill(main, header.element, transcript.element, composer.element);
  composer.takeDropsOn(main);
  composer.focus();
  showTurn();
  follow(`${session.address}/events`, opened.cursor, signal, onEvent).catch((error) => {
    if (error.status === 404) return gone();
    // The cursor is of a database that has since been replaced.
    if (error.status === 400) return dispatchEvent(new Event("hashchange"));
    throw error;
  });
}
