/* The work items of a group, divided into teams of a power of two. A team takes one line of elements. So that
 * neighbours read neighbours, a team's members are adjacent if its elements are, and otherwise the teams are
 * interleaved. */

typedef struct {
    I64 lines, members, is_interleaved;
    I64 parts; /* a line is cut into so many, each for another group */
} teams;

typedef struct {
    I64 line, part;    /* a team beyond the last line has the last one */
    I32 member, pitch; /* the next member is this many work items on */
    bool is_needed;
} seat;

FUNCTION seat take_seat(teams t) {
    I32 members = t.members, count = GROUP / members;
    I64 rounds = (t.lines + count - 1) / count;
    I64 round = t.is_interleaved ? GROUP_ID % rounds : GROUP_ID / t.parts;
    I64 line = round * count + (t.is_interleaved ? LOCAL_ID & (count - 1) : LOCAL_ID / members);
    seat s = {lesser(line, t.lines - 1), t.is_interleaved ? GROUP_ID / rounds : GROUP_ID % t.parts,
              t.is_interleaved ? LOCAL_ID / count : LOCAL_ID & (members - 1), t.is_interleaved ? count : 1,
              line < t.lines};
    return s;
}

/* Gives every member the join of its team's tallies. `shared` has one for each work item. */
#if defined(WARP) && GROUP >= WARP
/* Members in one warp exchange their tallies, and then each joins those of the team's warps in order. */
#define JOIN_TEAM(type, join, fold, tally, shared, s, members)                                                         \
    do {                                                                                                               \
        I32 apart = 1;                                                                                                 \
        for (; apart < (members) && apart * s.pitch < WARP; apart *= 2) {                                              \
            type other = tally;                                                                                        \
            other.value = exchanged(tally.value, apart * s.pitch);                                                     \
            if (fold >= ARGMAX) other.place = exchanged(tally.place, apart * s.pitch);                                 \
            tally = join(fold, s.member & apart ? other : tally, s.member & apart ? tally : other);                    \
        }                                                                                                              \
        if (apart < (members)) {                                                                                       \
            I32 first = LOCAL_ID - s.member * s.pitch;                                                                 \
            if (!(s.member & (apart - 1))) shared[LOCAL_ID] = tally;                                                   \
            BARRIER();                                                                                                 \
            tally = shared[first];                                                                                     \
            ROLLED for (I32 m = apart; m < (members); m += apart) tally =                                              \
                join(fold, tally, shared[first + m * s.pitch]);                                                        \
            BARRIER();                                                                                                 \
        }                                                                                                              \
    } while (0)
#else
#define JOIN_TEAM(type, join, fold, tally, shared, s, members)                                                         \
    do {                                                                                                               \
        shared[LOCAL_ID] = tally;                                                                                      \
        BARRIER();                                                                                                     \
        for (I32 apart = (members) / 2; apart > 0; apart /= 2) {                                                       \
            if (s.member < apart) shared[LOCAL_ID] = join(fold, shared[LOCAL_ID], shared[LOCAL_ID + apart * s.pitch]); \
            BARRIER();                                                                                                 \
        }                                                                                                              \
        tally = shared[LOCAL_ID - s.member * s.pitch];                                                                 \
        BARRIER();                                                                                                     \
    } while (0)
#endif
