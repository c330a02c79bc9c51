"""Tells a profiler of steps. docs/formats.md describes the marks and how they travel."""

from __future__ import annotations

import errno
import operator
import os
import struct
import sys
from time import monotonic
from typing import Any, Iterable

BEGIN, LABEL, END, PAST, EXPECT = b"BLEPX"
FAILED, INTERLEAVED, UNANNOUNCED = 1, 2, 4

_ASK_SECONDS = 0.05
_YOUTH_SECONDS = 0.25
_MAX_FIELDS_BYTES = 4096 - 16
_MAX_NAME_BYTES = 128
_MAX_TEXT_BYTES = 3900
_F_SETLK, _F_OFD_GETLK, _F_WRLCK, _F_UNLCK = 6, 36, 1, 2
_PR_SET_PTRACER = 0x59616D61
_LOCK = struct.Struct("=hh4xqqi4x")
_HEAD = struct.Struct(_LOCK.format + "BB6xQ")
_FIELD = struct.Struct("=cBH")

# Unlike the fcntl module, PyDLL keeps the GIL. Getting that back could take milliseconds.
_libc: Any = None
if sys.platform == "linux" and sys.maxsize > 2**32:
    try:
        import ctypes

        _libc = ctypes.PyDLL(None, use_errno=True)
    except (ImportError, OSError):
        pass

# Until this time nobody is taken to listen, so a step needs to look no further.
quiet_until = 0.0
_wanted_until = 0.0
_first_asked: float | None = None
_file = -1


def forget() -> None:
    """Makes the next step ask anew whether a profiler listens."""
    global quiet_until, _first_asked
    quiet_until, _first_asked = 0.0, None


if _libc is not None:
    os.register_at_fork(after_in_child=forget)


def allow_tracer(pid: int) -> None:
    """Lets a process and its children read this one's memory, where Yama allows only parents."""
    if _libc is not None:
        _libc.prctl(_PR_SET_PTRACER, ctypes.c_ulong(pid), 0, 0, 0)


def _open() -> int:
    return int(_libc.open(b"/proc/self/ns/pid", os.O_RDONLY | os.O_CLOEXEC))


def _is_locked(file: int, start: int, length: int) -> bool:
    lock = ctypes.create_string_buffer(_LOCK.pack(_F_WRLCK, 0, start, length, 0))
    if _libc.fcntl(file, _F_OFD_GETLK, lock) != 0:
        return False
    return bool(_LOCK.unpack_from(lock)[0] != _F_UNLCK)


def _ask(now: float) -> bool:
    """A profiler locks the byte of each process that it records, once it has heard of it."""
    global _first_asked
    if _first_asked is None:
        _first_asked = now
    is_young = now - _first_asked < _YOUTH_SECONDS
    file = -1 if _libc is None else _open()
    if file < 0:
        return False
    try:
        if is_young:
            return _is_locked(file, 0, 0)
        return _is_locked(file, os.getpid(), 1) or _is_locked(file, os.getppid(), 1)
    finally:
        _libc.close(file)


def is_recording() -> bool:
    """Whether a profiler records this process. Use it to skip working out costly attributes."""
    global quiet_until, _wanted_until
    now = monotonic()
    if now < _wanted_until:
        return True
    if now < quiet_until:
        return False
    if _ask(now):
        _wanted_until = now + _ASK_SECONDS
        return True
    quiet_until = now + _ASK_SECONDS
    return False


def _encode(value: object, limit: int) -> bytes:
    try:
        text = value if isinstance(value, str) else str(value)
    except Exception:
        text = f"<unprintable {type(value).__name__}>"
    data = text[: limit + 1].encode("utf-8", "backslashreplace")
    if len(data) <= limit:
        return data
    return data[: limit - 3].decode("utf-8", "ignore").encode() + b"..."


def field(tag: bytes, name: object, value: bytes) -> bytes:
    encoded = _encode(name, _MAX_NAME_BYTES)
    return _FIELD.pack(tag, len(encoded), len(value)) + encoded + value


def text_field(tag: bytes, name: object, value: object) -> bytes:
    return field(tag, name, _encode(value, _MAX_TEXT_BYTES))


def integer_field(tag: bytes, name: object, value: int) -> bytes:
    return field(tag, name, struct.pack("=q", value))


def counter_field(name: object, count: int) -> bytes:
    return field(b"c", name, struct.pack("=Q", min(count, 2**64 - 1)))


def attribute_field(name: object, value: Any) -> bytes:
    """Whatever is no bool, 64-bit integer or float becomes text."""
    if isinstance(value, bool):
        return integer_field(b"b", name, value)
    if isinstance(value, float):
        return field(b"f", name, struct.pack("=d", value))
    if hasattr(type(value), "__index__"):
        try:
            return integer_field(b"i", name, operator.index(value))
        except Exception:
            pass
    return text_field(b"t", name, value)


def _send_one(kind: int, flags: int, token: int, body: bytes) -> None:
    # A request for a lock of no valid type fails on any file and changes nothing. So the descriptor
    # is never closed: the program may have done that and reused it.
    global _file
    mark = _HEAD.pack(0x7373, 0, 0x0173746570736370, 16 + len(body), 0, kind, flags, token) + body
    if _file < 0 or (_libc.fcntl(_file, _F_SETLK, mark) != 0 and ctypes.get_errno() == errno.EBADF):
        _file = _open()
        _libc.fcntl(_file, _F_SETLK, mark)


def send(kind: int, flags: int, token: int, name: object, fields: Iterable[bytes] = ()) -> None:
    """Fields that do not fit go in marks of their own, after a beginning and before an end."""
    bodies = [field(b"n", "", _encode(name, _MAX_NAME_BYTES))]
    for one in fields:
        if len(bodies[-1]) + len(one) > _MAX_FIELDS_BYTES:
            bodies.append(b"")
        bodies[-1] += one
    if kind == BEGIN:
        _send_one(kind, flags, token, bodies[0])
    for body in bodies[1:]:
        _send_one(LABEL, flags, token, body)
    if kind != BEGIN:
        _send_one(kind, flags, token, bodies[0])
