"""`tf.train.Example` written canonically, with no TensorFlow and no copy of the image."""

import functools

_SMALL = [bytes([n]) for n in range(128)]


def _varint(value: int) -> bytes:
    if value < 128:
        return _SMALL[value]
    groups = []
    while value >= 128:
        groups.append(value & 127 | 128)
        value >>= 7
    return bytes((*groups, value))


@functools.lru_cache(maxsize=4096)
def _feature_head(name: str, list_tag: bytes, length: int) -> bytes:
    """All of one map entry that comes before its single value of `length` bytes."""
    head = b"\x0a" + _varint(length)
    for tag in (list_tag, b"\x12"):
        head = tag + _varint(len(head) + length) + head
    key = name.encode()
    head = b"\x0a" + _varint(len(key)) + key + head
    return b"\x0a" + _varint(len(head) + length) + head


def encode(features: dict[str, bytes | int], locate: str) -> tuple[list[bytes], int]:
    """An Example in pieces, and the offset in it of the value of the feature `locate`."""
    pieces: list[bytes] = []
    size = found = 0
    # Protobuf serialises maps in no fixed order, so fields are written sorted.
    for name in sorted(features):
        value, list_tag = features[name], b"\x0a"
        if isinstance(value, int):
            value, list_tag = _varint(value & (1 << 64) - 1), b"\x1a"
        head = _feature_head(name, list_tag, len(value))
        if name == locate:
            found = size + len(head)
        pieces += (head, value)
        size += len(head) + len(value)
    head = b"\x0a" + _varint(size)
    return [head, *pieces], len(head) + found
