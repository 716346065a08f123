"""The chat's keys. Most run a command, so a key and its command cannot differ."""

from textual.binding import Binding

_KEYS = (
    ("enter", None, "Send"),
    ("ctrl+j", None, "New line; also shift+enter, where the terminal has it"),
    ("tab, up, down", None, "Complete a command; recall a line"),
    ("escape", "back_out", "Stop the reply"),
    ("ctrl+e", "run('/effort next')", "The next level that this model accepts"),
    ("ctrl+r", "run('/effort toggle')", "Thinking off, or on"),
    ("ctrl+t", "run('/verbose')", "Show or hide the thinking"),
    ("ctrl+o", "run('/receipt')", "The last reply's receipt"),
    ("f5", "run('/retry')", "Have the last reply again"),
    ("ctrl+y", "copy_reply", "Copy the last reply"),
    ("ctrl+l", "run('/model')", "Choose the model"),
    ("ctrl+g", "run('/agent')", "Choose the agent"),
    ("ctrl+s", "run('/sessions')", "Sessions"),
    ("ctrl+n", "run('/new')", "A new session with the same settings"),
    ("pageup, pagedown", None, "Scroll; ctrl+home and ctrl+end go to either end"),
    ("ctrl+c", "interrupt", "Stop the reply, or clear the draft; twice to leave"),
    ("ctrl+d", "end_of_input", "Leave, when the draft is empty"),
)
_UNLISTED = {
    "pageup": "page(-1)",
    "pagedown": "page(1)",
    "ctrl+home": "jump(False)",
    "ctrl+end": "jump(True)",
    "f1": "keys",
}

KEY_HELP = [(key, does) for key, _, does in _KEYS]
# They outrank the box that has the focus, which has its own use for several.
BINDINGS = [
    Binding(key, action, priority=True)
    for key, action in ({key: action for key, action, _ in _KEYS} | _UNLISTED).items()
    if action
]
