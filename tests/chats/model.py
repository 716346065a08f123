"""The fake provider as the chats' model: it answers by prompt, so that a call for a title takes no reply."""

from collections import defaultdict, deque

from tests.support.fakes import Reply


class Model:
    def __init__(self, fake):
        self.calls = []
        self._replies = defaultdict(deque)
        fake.always(self._answer)

    def on(self, prompt, *replies):
        self._replies[prompt].extend(replies)

    @property
    def last(self):
        return self.calls[-1]

    def _answer(self, seen):
        written = [piece.value for piece in seen.of("text", "user")]
        if "title" in (seen.text("system") + written[-1]).lower():
            return Reply("About " + ("rivers" if "rivers" in seen.text() else "things"))
        self.calls.append(seen)
        waiting = self._replies[written[-1]]
        return waiting.popleft() if waiting else Reply("Hello there.")
