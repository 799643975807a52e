"""The instructions of `native/programs/words.h`, each a list of words, and the choice of their registers."""

from __future__ import annotations

from collections import defaultdict

from arrayx._table.codes import Do, Held

OPCODE, _EXTENT, _DTYPE, OUT, _A, _B, _C, _DETAIL, _HELD = range(9)
_READS: dict[int, tuple[int, ...]] = {Do.LOAD: (), Do.TARGET: (), Do.STORE: (OUT,)}
_READS |= dict.fromkeys((Do.LOOP, Do.LINK), (_A, _B, _C)) | dict.fromkeys((Do.CAST, Do.SPREAD, Do.FOLD), (_A,))


def allocate_registers(code: list[list[int]], own: set[int]) -> int:
    """Renumber the registers, so that one is used again after its last read, unless it is `own`. Returns their count.

    A loop works in place where it can. Loads have registers of their own, as most never touch them. So have the
    smaller extents, which a chain goes on reading while its later links store.
    """
    last_reads = {words[i]: at for at, words in enumerate(code) for i in _READS[words[OPCODE]]}
    makers = {words[OUT]: words for words in code if words[OPCODE] not in (Do.TARGET, Do.STORE)}
    places, count, latest = {-1: -1}, 0, -1
    free: dict[tuple[bool, int], list[int]] = defaultdict(list)
    for at, words in enumerate(code):
        opcode, out, reads = words[OPCODE], words[OUT], _READS[words[OPCODE]]
        dead = [r for r in {words[i] for i in reads} if r >= 0 and last_reads[r] == at and r not in own]
        latest = -1 if opcode == Do.STORE else latest
        if opcode not in (Do.TARGET, Do.STORE):
            alike = [
                r
                for r in dead
                if opcode in (Do.LOOP, Do.LINK) and makers[r][OPCODE] != Do.LOAD and makers[r][1:OUT] == words[1:OUT]
            ]
            if opcode == Do.LINK and latest in dead and (before := makers[latest])[OPCODE] == Do.LINK:
                before[_HELD] |= Held.FLEETING
            latest = latest if opcode == Do.LOAD else out
            if alike:
                places[out] = places[alike[0]]
                dead.remove(alike[0])
            elif (pool := free[opcode == Do.LOAD, words[_EXTENT]]) and out not in own:
                places[out] = pool.pop()
            else:
                places[out], count = count, count + 1
        for each in dead:
            free[makers[each][OPCODE] == Do.LOAD, makers[each][_EXTENT]].append(places[each])
        for i in {OUT, *reads} if opcode != Do.TARGET else ():
            words[i] = places[words[i]]
    return count
