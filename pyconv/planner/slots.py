"""Sharing of textures between buffers whose lives do not overlap."""

from __future__ import annotations

from collections.abc import Sequence

from pyconv.core.layout import LARGEST_TEXTURE_BYTES, ONE_LANE, TextureSpec
from pyconv.planner.plan import Buffer, Pass, Transfer


def assign_slots(
    inputs: Sequence[Transfer], passes: Sequence[Pass], outputs: Sequence[Transfer]
) -> tuple[tuple[TextureSpec, ...], dict[Buffer, int]]:
    """The textures that a run needs, and the one that each buffer lives in.

    A layout fits any texture that is large enough, so buffers are placed largest first, each in
    the free slot that must grow least. A result that stays on the GPU gets a slot of its own.
    """
    # A life is a bit mask over the moments: uploading, each pass, and reading back.
    births = {end.placed.buffer: 0 for end in inputs if not end.resident}
    for moment, each in enumerate(passes, 1):
        births.setdefault(each.target, moment)
    deaths = {source: moment for moment, each in enumerate(passes, 1) for source in each.sources}
    deaths |= {end.placed.buffer: len(passes) + 1 for end in outputs}
    kept = {end.placed.buffer for end in outputs if end.resident}

    slots: list[TextureSpec] = []
    busy: list[int] = []
    homes: dict[Buffer, int] = {}
    buffers = [buffer for buffer in births if isinstance(buffer, Buffer)]
    for buffer in sorted(buffers, key=lambda buffer: -buffer.spec.bytes):
        spec, birth = buffer.spec, births[buffer]
        life = -1 if buffer in kept else (2 << deaths.get(buffer, birth)) - (1 << birth)
        options = [
            (grown.bytes - slot.bytes, slot.bytes, index, grown)
            for index, slot in enumerate(slots)
            if not busy[index] & life
            and spec.format in (slot.format, slot.format + ONE_LANE)
            and (grown := _cover(slot, spec)).bytes <= LARGEST_TEXTURE_BYTES
        ]
        growth, _, index, grown = min(options, default=(spec.bytes, 0, 0, spec))
        if growth < spec.bytes:
            slots[index] = grown
            busy[index] |= life
        else:
            index = len(slots)
            slots.append(spec)
            busy.append(life)
        homes[buffer] = index
    return tuple(slots), homes


def _cover(a: TextureSpec, b: TextureSpec) -> TextureSpec:
    sides = max(a.width, b.width), max(a.height, b.height), max(a.layers, b.layers)
    return TextureSpec(*sides, a.format)
