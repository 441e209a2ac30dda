"""What stands in for outputs and the model's words, so that they need not leave the process.

events/testdata/README.md defines each to the byte, and the vectors beside it hold every client to that.
"""

from __future__ import annotations

import hashlib
import re
import zlib

from ._encoding import digest, utf8

_MAX_IDS = 4  # any more different ids in one text are its data
_MAX_SKETCHED = 512
_WINDOW = 16
_SHORT_SPAN = 1024
_LONG_SPAN = 8192

# Each alternative has one group, for the id. The first look-ahead only saves time.
_IDS = re.compile(
    rb"""(?=(?i:p[pigr]|c[ha]|m[es]|re|t[ro]|se|in|ex)|[ ]at) (?:
    (?: (?i: (?<![a-z])p?pid | pgid ) | Pid ) (?: [ ] | \\?["']?[:=][ ]?\\?["']? ) (\d{1,128})
  | (?i: (?:process|chunk|message|msg|request|response|trace|call|tool_use|session|invocation|execution) [-_ ]? id )
        (?: [ ]<? (?=[A-Za-z_.@-]{0,127}\d) | \\?["']?[:=][ ]?\\?["']?<? ) ([\w.@-]{1,128})
  | (?<!\w) (?i:msg)[-_] (?=[A-Za-z]{0,127}\d) ([A-Za-z0-9]{6,128})
  | (?<!\w) (?i:process)[ ] (\d{4,128})
  | [ ]at[ ]0x ([0-9A-Fa-f]{6,128})
)""",
    re.VERBOSE,
)

_ZONE = rb"(?:[.,]\d+)? (?:[+-](?:\d\d:\d\d|\d{4})|Z)?"
_TIME = rb"""(?:
    \d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d(?::\d\d)? %b
  | \d\d?:\d\d:\d\d %b
  | \d+(?:h\d+)?(?:m\d+)?(?:\.\d+)?[ ]? (?:\xc2\xb5s|[num]?s|msec|secs?|(?:milli)?seconds?|mins?|minutes?) (?!\w)
)""" % (_ZONE, _ZONE)  # fmt: skip
_SEPARATOR = rb"""["']?[:=][ ]?["']?"""
# Each alternative has one group, for the label that stays. The look-ahead only saves time.
_MASKED = re.compile(
    rb"""(?=[\d_"]|(?i:[ "]ts|re|t[iro]|co|sp|du|el|la)) (?:
    (?<!\w) () %b
  | ((?i:(?:request|req|trace|correlation|span)[-_ ]?id) %b) \w[\w-]{0,127}
  | ((?i:(?:duration|elapsed|latency|time)(?:ms)?|took|timestamp|_ms|_seconds|_at|[" ]ts) %b)
        (?: %b | \d+(?!\d) (?:\.\d+(?!\d)|(?!\.\d)) (?![-/:]) )
  | (?<!\w) ((?i:req[-_]|request[ ]id[ ]|request[ ](?!\d{1,128}(?![\w-])|\d{128}(?!\d))))
        (?=[A-Za-z_-]{0,127}\d) [\w-]{6,128}
)"""
    % (_TIME, _SEPARATOR, _SEPARATOR, _TIME),
    re.VERBOSE,
)


def mask(text: bytes) -> bytes:
    """Replace a run's own details with "#": its ids, and then timestamps and durations."""
    return _MASKED.sub(lambda found: found[found.lastindex or 0] + b"#", _mask_ids(text))


def _mask_ids(text: bytes) -> bytes:
    kept = []
    ids = set()
    end = 0
    for found in _IDS.finditer(text):
        group = found.lastindex or 0
        ids.add(found[group])
        if len(ids) > _MAX_IDS:
            return text
        kept.append(text[end : found.start(group)])
        end = found.end(group)
    return b"#".join([*kept, text[end:]])


def digests_of_text(text: bytes) -> dict[str, str]:
    """Return the output_hash and output_sketch of a tool's output."""
    masked = mask(text)
    return {"output_hash": digest(masked), "output_sketch": _sketch(masked)}


def _sketch(masked: bytes) -> str:
    separator = next((s for s in (b"\n", b"\\n", b",") if masked.count(s) >= 2), None)
    parts = masked.split(separator) if separator else [masked]
    half = _MAX_SKETCHED // 2
    sketched = parts if len(parts) <= _MAX_SKETCHED else parts[:half] + parts[-half:]
    hashes = "".join(f"{zlib.crc32(part) & 0xFFFF:04x}" for part in sketched)
    shape = zlib.crc32(masked.translate(None, b"0123456789"))
    return f"1.{len(masked)}.{len(parts)}.{shape:08x}.{hashes}"


def text_digest(text: str) -> str:
    words = b" ".join(mask(utf8(text)).split())
    short = _variety(words[-_SHORT_SPAN:])
    long = _variety(words[-_LONG_SPAN:])
    return f"1.{len(words)}.{hashlib.sha256(words).hexdigest()[:16]}.{short}.{long}"


def _variety(text: bytes) -> int:
    return len({text[start : start + _WINDOW] for start in range(len(text) - _WINDOW + 1)})
