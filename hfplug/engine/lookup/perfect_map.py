"""A fixed map from two small numbers to a third, for merges and compositions.

It is a perfect hash table, so a look-up has no branch and reads one slot. A key's hash names a
*group* of about four keys. The group's *pilot* was chosen so that, mixed with their hashes, it
sends them all to slots of their own. The group also has a filter of 16 bits, which stops most other
keys before they wait for a slot. Slots are laid out as in a `PairMap`.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i32, i64, u32, u64

from hfplug.engine.ints import ALL_BITS, SILVER, Boxed, Ints, scramble, zeros
from hfplug.engine.lookup.pair_map import KEY_BITS, KEY_MASK, VALUE_BITS, VALUE_MASK, PairMap
from hfplug.engine.tables import PerfectMapTable

KEYS_PER_GROUP: Final = 4
FILTER_BITS: Final = 16  # the pilot lies above them
PILOTS: Final = 1 << 16
BATCH: Final = 1 << 11  # the most pairs that `get_all` takes
PLACE_MASK: Final = (1 << 31) - 1  # shows the C compiler that an index is not negative


def _hash(key: i64) -> u64:
    return scramble(u64(key + 1))


def _scaled(code: u64, size: i64) -> i64:
    return i64(code >> 32) * size >> 32 & PLACE_MASK


def _filter_bit(code: u64) -> i64:
    return i64(code >> 28 & FILTER_BITS - 1)


def _slot(code: u64, pilot: i64, size: i64) -> i64:
    return _scaled(code * SILVER * u64(2 * pilot + 1) & ALL_BITS, size)


def _slot_to_read(code: u64, group: i64, size: i64) -> i64:
    return _slot(code, group >> FILTER_BITS, size) & -(group >> _filter_bit(code) & 1)


def _value(slot: i64, key: i64) -> i64:
    return (slot & VALUE_MASK & -i64(slot >> VALUE_BITS == key)) - 1


@final
class PerfectMap:
    def __init__(self, table: PerfectMapTable) -> None:
        self.groups: vec[u32] = table.groups
        self.slots: vec[i64] = table.slots
        self.places = zeros(BATCH)
        self.touched: i64 = 0

    def get(self, left: i64, right: i64) -> i64:
        key = left << KEY_BITS | right
        code = _hash(key)
        group = i64(self.groups[_scaled(code, len(self.groups))])
        return _value(self.slots[_slot_to_read(code, group, len(self.slots))], key)

    def get_all(self, keys: vec[i64], count: i64) -> None:
        """Replace each `left << KEY_BITS | right` by its value. They wait for memory together."""
        groups = self.groups
        slots = self.slots
        places = self.places
        assert len(keys) == BATCH and len(places) == BATCH and count <= BATCH
        for index in range(count):
            places[index] = i32(_scaled(_hash(keys[index] & KEY_MASK), len(groups)))
        touched: i64 = 0
        for index in range(count):
            touched ^= i64(groups[i64(places[index]) & PLACE_MASK])
        for index in range(count):
            group = i64(groups[i64(places[index]) & PLACE_MASK])
            places[index] = i32(_slot_to_read(_hash(keys[index] & KEY_MASK), group, len(slots)))
        for index in range(count):
            touched ^= slots[i64(places[index]) & PLACE_MASK]
        for index in range(count):
            keys[index] = _value(slots[i64(places[index]) & PLACE_MASK], keys[index])
        self.touched = touched


def build_perfect_map(lefts_: Boxed, rights_: Boxed, values_: Boxed) -> PerfectMapTable:
    """Of equal pairs the last counts."""
    lefts: vec[i32] = lefts_
    rights: vec[i32] = rights_
    values: vec[i32] = values_
    pairs = PairMap(len(values))
    for index in range(len(values)):
        pairs.put(i64(lefts[index]), i64(rights[index]), i64(values[index]))
    room: i64 = len(values)
    while True:
        room += room // 8 + 1
        placer = _Placer(pairs.slots, room)
        if placer.place_all():
            return PerfectMapTable(placer.groups, placer.slots)


@final
class _Placer:
    """Finds the pilots: those of the largest groups first, while most slots are free."""

    def __init__(self, source: vec[i64], room: i64) -> None:
        self.source = source
        self.slots = vec[i64]([0] * room)
        self.groups = vec[u32]([0] * (room // KEYS_PER_GROUP + 1))
        # Each group is a linked list of places in `source`.
        self.sizes = zeros(len(self.groups))
        self.heads = zeros(len(self.groups))
        self.links = zeros(len(source))
        self.taken = Ints()
        self.largest: i64 = 0
        for place in range(len(source)):
            if source[place] != 0:
                group = _scaled(_hash(source[place] >> VALUE_BITS), len(self.groups))
                self.links[place] = self.heads[group]
                self.heads[group] = i32(place)
                self.sizes[group] += 1
                self.largest = max(self.largest, i64(self.sizes[group]))

    def place_all(self) -> bool:
        for smaller in range(self.largest):
            for group in range(len(self.groups)):
                if i64(self.sizes[group]) == self.largest - smaller and not self._place(group):
                    return False
        return True

    def _place(self, group: i64) -> bool:
        slots = self.slots
        taken = self.taken
        size = i64(self.sizes[group])
        for pilot in range(i64(PILOTS)):
            place = i64(self.heads[group])
            taken.size = 0
            bits: i64 = 0
            while taken.size < size:
                code = _hash(self.source[place] >> VALUE_BITS)
                slot = _slot(code, pilot, len(slots))
                if slots[slot] != 0:
                    break
                slots[slot] = self.source[place]
                taken.push(slot)
                bits |= 1 << _filter_bit(code)
                place = i64(self.links[place])
            if taken.size == size:
                self.groups[group] = u32(pilot << FILTER_BITS | bits)
                return True
            for index in range(taken.size):
                slots[taken.at(index)] = 0
        return False
