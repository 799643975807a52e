/* Windows on images of three spatial axes. Results are dense with their channels innermost, and a work item makes one
 * element, so neighbours take neighbouring channels. */

typedef struct {
    I64 length, pitch;                           /* of the input */
    I64 size, window, stride, padding, dilation; /* a window of 0 is fitted to the sizes */
} axis;

typedef struct {
    I64 size, first_point, channels, groups, is_transposed;
    I64 offset, image_pitch, channel_pitch;
    axis axes[3];
} arguments;

#define EACH_AXIS UNROLL for (int d = 2; d >= 0; d--)

/* Returns the last digit of a number in some base, and drops it. Division in 64 bits is slow on every device. */
FUNCTION I64 take_digit(I64 *number, I64 base) {
    I64 whole = *number;
    *number = base == 1 ? whole : (whole | base) >> 32 ? whole / base : (U32)whole / (U32)base;
    return whole - *number * base;
}

/* Sets the coordinates of a point of the result, and its image's offset in the input. */
#define FIND_POINT(number, at, image)                                                                                  \
    I64 at[3], image = number;                                                                                         \
    EACH_AXIS at[d] = take_digit(&image, args.axes[d].size);                                                           \
    image = args.offset + image * args.image_pitch

/* The patches of some points, with axes (point, group, *window, channel). A work item copies up to RUN channels. */
KERNEL unroll(GLOBAL T *out, GLOBAL U8 *in, const arguments args) {
    if (GLOBAL_ID >= args.size) return;
    I64 width = args.channels / args.groups, rest = GLOBAL_ID, taps[3];
    I64 first = take_digit(&rest, (width + RUN - 1) / RUN) * RUN;
    out += rest * width + first;
    EACH_AXIS taps[d] = take_digit(&rest, args.axes[d].window);
    I64 group = take_digit(&rest, args.groups);
    FIND_POINT(args.first_point + rest, at, offset);
    offset += (group * width + first) * args.channel_pitch;
    bool is_inside = true;
    EACH_AXIS {
        axis a = args.axes[d];
        I64 reach = taps[d] * a.dilation - a.padding;
        I64 position = args.is_transposed ? at[d] - reach : at[d] * a.stride + reach;
        is_inside &= position >= 0;
        if (args.is_transposed && is_inside) is_inside = !take_digit(&position, a.stride);
        is_inside &= position < a.length;
        offset += position * a.pitch;
    }
    I32 count = lesser(RUN, width - first);
    for (I32 i = 0; i < count; i++) out[i] = is_inside ? AT(T, in, offset + i * args.channel_pitch) : 0;
}

typedef struct {
    I64 begin, end, step;
} span;

/* The positions of the input that go into position `i` of the result. */
FUNCTION span span_of(axis a, I64 i, bool is_transposed) {
    span s = {i * a.length / a.size, ((i + 1) * a.length + a.size - 1) / a.size, a.dilation};
    if (a.window && is_transposed) {
        s.begin = larger(i + a.padding - a.window + a.stride, 0) / a.stride;
        s.end = lesser((i + a.padding) / a.stride + 1, a.length);
    } else if (a.window) {
        I64 start = i * a.stride - a.padding;
        s.begin = start + (larger(-start, 0) + s.step - 1) / s.step * s.step;
        s.end = lesser(start + a.window * s.step, a.length);
    }
    return s;
}

#define EACH_IN_WINDOW                                                                                                 \
    FIND_POINT(GLOBAL_ID / args.channels, at, offset);                                                                 \
    offset += GLOBAL_ID % args.channels * args.channel_pitch;                                                          \
    span s[3];                                                                                                         \
    EACH_AXIS s[d] = span_of(args.axes[d], at[d], args.is_transposed);                                                 \
    for (I64 i = s[0].begin; i < s[0].end; i += s[0].step)                                                             \
        for (I64 j = s[1].begin; j < s[1].end; j += s[1].step)                                                         \
            for (I64 k = s[2].begin; k < s[2].end; k += s[2].step)

#define IN_WINDOW AT(T, in, offset + i * args.axes[0].pitch + j * args.axes[1].pitch + k * args.axes[2].pitch)

KERNEL sum_pool(GLOBAL T *out, GLOBAL U8 *in, const arguments args) {
    if (GLOBAL_ID >= args.size) return;
    WIDE total = 0;
    EACH_IN_WINDOW total += IN_WINDOW;
    out[GLOBAL_ID] = total;
}

KERNEL max_pool(GLOBAL T *out, GLOBAL PLACE *places, GLOBAL U8 *in, const arguments args) {
    if (GLOBAL_ID >= args.size) return;
    T best = 0;
    I64 place = -1;
    EACH_IN_WINDOW {
        T x = IN_WINDOW;
        if (place < 0 || x > best || x != x) best = x, place = (i * args.axes[1].length + j) * args.axes[2].length + k;
    }
    out[GLOBAL_ID] = best, places[GLOBAL_ID] = place;
}

typedef struct {
    I64 size, channels, points, positions, values, places;
} unpooling;

/* A work item takes one channel of one image, as its windows may overlap. */
KERNEL unpool(GLOBAL T *out, GLOBAL U8 *values, GLOBAL U8 *places, const unpooling args) {
    if (GLOBAL_ID >= args.size) return;
    I64 image = GLOBAL_ID / args.channels, channel = GLOBAL_ID % args.channels;
    for (I64 point = 0; point < args.points; point++) {
        I64 i = (image * args.points + point) * args.channels + channel, place = AT(I64, places, args.places + 8 * i);
        if ((U64)place < (U64)args.positions)
            out[(image * args.positions + place) * args.channels + channel] +=
                AT(T, values, args.values + sizeof(T) * i);
    }
}
