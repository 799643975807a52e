"""The instructions of `native/programs/words.h`, each a list of words, and the choice of their registers."""

from __future__ import annotations

from collections import defaultdict

EACH_ELEMENT, EACH_ROW, WHOLE_TILE, EACH_COLUMN = range(4)
LOAD, TARGET, STORE, LOOP, LINK, CAST, SPREAD, FOLD = range(8)
_FLEETING = 1
OPCODE, _EXTENT, _DTYPE, OUT, _A, _B, _C, _DETAIL, _HELD = range(9)
_READS = [(), (), (OUT,), (_A, _B, _C), (_A, _B, _C), (_A,), (_A,), (_A,)]  # by opcode


def allocate_registers(code: list[list[int]], own: set[int]) -> int:
    """Renumber the registers, so that one is used again after its last read, unless it is `own`. Returns their count.

    A loop works in place where it can. Loads have registers of their own, as most never touch them. So have the
    smaller extents, which a chain goes on reading while its later links store.
    """
    last_reads = {words[i]: at for at, words in enumerate(code) for i in _READS[words[OPCODE]]}
    makers = {words[OUT]: words for words in code if words[OPCODE] not in (TARGET, STORE)}
    places, count, latest = {-1: -1}, 0, -1
    free: dict[tuple[bool, int], list[int]] = defaultdict(list)
    for at, words in enumerate(code):
        opcode, out, reads = words[OPCODE], words[OUT], _READS[words[OPCODE]]
        dead = [r for r in {words[i] for i in reads} if r >= 0 and last_reads[r] == at and r not in own]
        latest = -1 if opcode == STORE else latest
        if opcode not in (TARGET, STORE):
            alike = [
                r
                for r in dead
                if opcode in (LOOP, LINK) and makers[r][OPCODE] != LOAD and makers[r][1:OUT] == words[1:OUT]
            ]
            if opcode == LINK and latest in dead and (before := makers[latest])[OPCODE] == LINK:
                before[_HELD] |= _FLEETING
            latest = latest if opcode == LOAD else out
            if alike:
                places[out] = places[alike[0]]
                dead.remove(alike[0])
            elif (pool := free[opcode == LOAD, words[_EXTENT]]) and out not in own:
                places[out] = pool.pop()
            else:
                places[out], count = count, count + 1
        for each in dead:
            free[makers[each][OPCODE] == LOAD, makers[each][_EXTENT]].append(places[each])
        for i in {OUT, *reads} if opcode != TARGET else ():
            words[i] = places[words[i]]
    return count
