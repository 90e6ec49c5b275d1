"""The CoreSight formatter, which merges trace sources into 16-byte frames."""
import itertools
import random
from typing import Iterable

Chunk = tuple[int, bytes]  # a trace ID and some of its bytes

_EVEN_BITS = sum(1 << 16 * pair for pair in range(8))
_GATHER = sum(1 << 15 * pair for pair in range(8))


def frame(chunks: Iterable[Chunk]) -> bytes:
    """The last frame is filled up under the null ID."""
    chunks = list(chunks)
    data = b"".join(payload for _, payload in chunks)
    end = len(data)
    data += bytes(16)
    owners = b"".join(bytes([owner]) * len(payload) for owner, payload in chunks) + bytes(16)
    frames = bytearray()
    position, current = 0, -1
    while position < end:
        if current >= 0 and owners.count(current, position, position + 15) == 15:
            word = int.from_bytes(data[position:position + 15], "little")
            flags = (word & _EVEN_BITS) * _GATHER >> 105 & 0xff
            frames += (word & ~_EVEN_BITS | flags << 120).to_bytes(16, "little")
            position += 15
            continue
        flags = 0
        for pair in range(8):
            # An ID can only stand at an even offset. Its flag says that it applies one byte late.
            late = owners[position] == current and pair < 7 and owners[position + 1] != current
            if late or owners[position] != current:
                current = owners[position + late]
                frames.append(current << 1 | 1)
                flags |= late << pair
            else:
                frames.append(data[position] & 0xfe)
                flags |= (data[position] & 1) << pair
                position += 1
            frames.append(data[position] if pair < 7 else flags)
            position += pair < 7
    return bytes(frames)


def interleave(sources: list[Chunk], longest: int, chance: random.Random) -> list[Chunk]:
    """Cuts the sources into turns of up to `longest` bytes, as a funnel does."""
    def turns(owner: int, data: bytes) -> Iterable[Chunk]:
        position = 0
        while position < len(data):
            size = chance.randint(1, longest)
            yield owner, data[position:position + size]
            position += size

    return [turn for row in itertools.zip_longest(*(turns(*source) for source in sources))
            for turn in row if turn]
