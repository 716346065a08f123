"""The three ways in which providers frame a stream."""

import json
import struct
import zlib


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode(errors="backslashreplace")


def sse(data, event=None, end=b"\n\n"):
    return (f"event: {event}\n".encode() if event else b"") + b"data: " + compact(data) + end


def json_line(data):
    return compact(data) + b"\n"


def aws_frame(headers, payload):
    packed = b"".join(
        bytes([len(name)]) + name.encode() + b"\x07" + struct.pack(">H", len(value)) + value.encode()
        for name, value in headers.items()
    )
    body = compact(payload)
    lengths = struct.pack(">II", 16 + len(packed) + len(body), len(packed))
    frame = lengths + struct.pack(">I", zlib.crc32(lengths)) + packed + body
    return frame + struct.pack(">I", zlib.crc32(frame))


def spoiled(frame):
    """The frame with its bounds intact and its content unreadable."""
    return frame.replace(b'{"', b"{<", 1)
