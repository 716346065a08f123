"""The full-screen chat. It draws in the terminal's own sixteen colours, on its own background."""

from dataclasses import replace

from textual.app import App
from textual.screen import Screen
from textual.theme import BUILTIN_THEMES

from ponder.tui.chat import Chat
from ponder.tui.glyphs import Glyphs
from ponder.tui.screen import ChatScreen

_THEME = replace(BUILTIN_THEMES["ansi-dark"], name="ponder", primary="ansi_cyan")


class ChatApp(App[None]):
    CSS_PATH = "chat.tcss"
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, chat: Chat, glyphs: Glyphs) -> None:
        super().__init__(ansi_color=True)
        self._chat, self._glyphs = chat, glyphs
        self.register_theme(_THEME)
        self.theme = _THEME.name
        self.set_class(not glyphs.unicode, "ascii")

    def get_default_screen(self) -> Screen[None]:
        return ChatScreen(self._chat, self._glyphs)
