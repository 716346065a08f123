"""What the fake provider has issued, so that it can tell whether it comes back exactly."""

import base64
import copy
import os
from dataclasses import dataclass, replace

from tests.support.fakes.script import Call, Reply, Thinking


def fresh_id(prefix):
    return prefix + os.urandom(12).hex()


def prefix_of(seen, pieces):
    """What prefix binding covers: the tools, and all that was said before, thinking aside."""
    said = [(piece.role, piece.kind, piece.value, piece.id) for piece in pieces if piece.kind != "thinking"]
    return seen.tools, said


@dataclass
class Issued:
    origin: tuple[str, str]
    reply: Reply
    part: Thinking | Call
    prefix: tuple
    predecessor: str | None  # the signature of the thinking before it

    @property
    def order(self):
        """The signatures and call ids of the whole turn."""
        parts = self.reply.of(Thinking | Call)
        return [part.id if isinstance(part, Call) else part.signature for part in parts]


class Ledger(dict[str, Issued]):
    """By signature, and by call id."""

    def issue(self, seen, script, call_prefix):
        reply = replace(script, parts=[copy.copy(part) for part in script.parts])
        prefix = prefix_of(seen, seen.pieces)
        predecessor = next((piece.signature for piece in reversed(seen.of("thinking"))), None)
        for part in reply.parts:
            if isinstance(part, Call):
                part.id = part.id or fresh_id(call_prefix)
                self[part.id] = Issued(seen.origin, reply, part, prefix, None)
            elif isinstance(part, Thinking):
                # The first bytes encode as "+/", which a change of base64 alphabet would alter.
                part.signature = base64.b64encode(b"\xfb\xff" + os.urandom(47)).decode()
                self[part.signature] = Issued(seen.origin, reply, part, prefix, predecessor)
                predecessor = part.signature
        return reply

    def own(self, seen, key):
        """The entry, if this provider and model issued it."""
        issued = self.get(key)
        return issued if issued and issued.origin == seen.origin else None
