"""Loops as people write them for Numba. `against_numba.py` runs this file with `numpy` bound to each library."""

import math
from typing import Any

import numpy as np


def longest_collatz(n: Any) -> Any:
    best = 0
    arg = 0
    for k in range(1, n):
        x = k
        steps = 0
        while x != 1:
            x = x // 2 if x % 2 == 0 else 3 * x + 1
            steps += 1
        if steps > best:
            best, arg = (steps, k)
    return (best, arg)


def sieve(flags: Any) -> Any:
    n = len(flags)
    count = 0
    for i in range(2, n):
        if flags[i]:
            count += 1
            for j in range(i * i, n, i):
                flags[j] = False
    return count


def insertion_sort(a: Any) -> Any:
    for i in range(1, len(a)):
        key = a[i]
        j = i - 1
        while j >= 0 and a[j] > key:
            a[j + 1] = a[j]
            j -= 1
        a[j + 1] = key
    return a


def edit_distance(s: Any, t: Any) -> Any:
    d = np.zeros((len(s) + 1, len(t) + 1), dtype=np.int64)
    for i in range(len(s) + 1):
        d[i, 0] = i
    for j in range(len(t) + 1):
        d[0, j] = j
    for i in range(1, len(s) + 1):
        for j in range(1, len(t) + 1):
            cost = 0 if s[i - 1] == t[j - 1] else 1
            d[i, j] = min(d[i - 1, j] + 1, d[i, j - 1] + 1, d[i - 1, j - 1] + cost)
    return d[-1, -1]


def escape_time(x: Any, y: Any, m: Any) -> Any:
    c = complex(x, y)
    z = 0j
    for i in range(m):
        z = z * z + c
        if z.real * z.real + z.imag * z.imag >= 4:
            return i
    return m


def mandelbrot(image: Any) -> Any:
    h, w = image.shape
    for x in range(w):
        for y in range(h):
            image[y, x] = escape_time(-2 + x * 3 / w, -1 + y * 2 / h, 50)
    return image


def distances(x: Any) -> Any:
    rows, columns = x.shape
    found = np.empty((rows, rows))
    for i in range(rows):
        for j in range(rows):
            d = 0.0
            for k in range(columns):
                t = x[i, k] - x[j, k]
                d += t * t
            found[i, j] = math.sqrt(d)
    return found


def moving_average(x: Any) -> Any:
    out = np.empty_like(x)
    s = 0.0
    for i, v in enumerate(x):
        s = 0.9 * s + 0.1 * v
        out[i] = s
    return out


def newton_roots(a: Any) -> Any:
    x = a.copy()
    n = 0
    while True:
        step = (x * x - a) / (2 * x)
        x = x - step
        n += 1
        if np.max(np.abs(step)) < 1e-12:
            break
    return (x, n)


def conjugate_gradients(a: Any, b: Any) -> Any:
    x = np.zeros_like(b)
    r = b - a @ x
    p = r.copy()
    rs = r @ r
    for it in range(200):  # noqa: B007
        ap = a @ p
        alpha = rs / (p @ ap)
        x += alpha * p
        r -= alpha * ap
        new = r @ r
        if np.sqrt(new) < 1e-10:
            break
        p = r + new / rs * p
        rs = new
    return (x, it)


def heat_by_elements(u: Any) -> Any:
    v = u.copy()
    for _ in range(101):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                v[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
        u, v = (v, u)
    return u


def dijkstra(w: Any) -> Any:
    n = w.shape[0]
    dist = np.full(n, np.inf)
    done = np.zeros(n, dtype=np.bool_)
    dist[0] = 0
    for _ in range(n):
        best = math.inf
        u = -1
        for k in range(n):
            if not done[k] and dist[k] < best:
                best = dist[k]
                u = k
        if u < 0:
            break
        done[u] = True
        for k in range(n):
            if dist[u] + w[u, k] < dist[k]:
                dist[k] = dist[u] + w[u, k]
    return dist


def elimination(a: Any, b: Any) -> Any:
    n = len(b)
    for k in range(n):
        p = k + np.argmax(np.abs(a[k:, k]))
        if p != k:
            row = a[k].copy()
            a[k] = a[p]
            a[p] = row
            b[k], b[p] = (b[p], b[k])
        for i in range(k + 1, n):
            f = a[i, k] / a[k, k]
            a[i, k:] -= f * a[k, k:]
            b[i] -= f * b[k]
    x = np.zeros(n)
    for i in range(n - 1, -1, -1):
        x[i] = (b[i] - np.dot(a[i, i + 1 :], x[i + 1 :])) / a[i, i]
    return x


def kmeans(x: Any, c: Any) -> Any:
    labels = np.zeros(len(x), dtype=np.int64)
    for _ in range(10):
        for i in range(len(x)):
            labels[i] = np.argmin(np.sum((c - x[i]) ** 2, axis=1))
        for k in range(len(c)):
            c[k] = np.sum(x[labels == k], axis=0) / np.sum(labels == k)
    return labels


def histogram(x: Any) -> Any:
    h = np.zeros(20, dtype=np.int64)
    for v in x:
        k = int(v * 20)
        if 0 <= k < 20:
            h[k] += 1
    return h


def binary_search(a: Any, keys: Any) -> Any:
    out = np.empty(len(keys), dtype=np.int64)
    for n, key in enumerate(keys):
        lo, hi = (0, len(a))
        while lo < hi:
            mid = (lo + hi) // 2
            if a[mid] < key:
                lo = mid + 1
            else:
                hi = mid
        out[n] = lo
    return out


def product_by_elements(a: Any, b: Any) -> Any:
    c = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            for j in range(b.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
    return c


def congruential(out: Any) -> Any:
    s = 12345
    inside = 0
    for i in range(len(out)):
        s = (s * 1103515245 + 12345) % 2147483648
        out[i] = s / 2147483648
        inside += out[i] ** 2 < 0.5
    return inside


def pair_forces(pos: Any) -> Any:
    n = len(pos)
    f = np.zeros((n, 3))
    for i in range(n):
        for j in range(i + 1, n):
            d = pos[j] - pos[i]
            r = np.sqrt(np.sum(d * d))
            f[i] += d / r**3
            f[j] -= d / r**3
    return f


def rolling_moments(x: Any) -> Any:
    out = np.zeros(len(x))
    for i in range(len(x)):
        w = x[max(0, i - 9) : i + 1]
        out[i] = w.mean() + w.std()
    return out


def viterbi(moves: Any, emits: Any, obs: Any) -> Any:
    n, k = (len(obs), len(moves))
    score = np.zeros((n, k))
    back = np.zeros((n, k), dtype=np.int64)
    for t in range(1, n):
        for s in range(k):
            c = score[t - 1] + moves[:, s]
            back[t, s] = np.argmax(c)
            score[t, s] = c[back[t, s]] + emits[s, obs[t]]
    path = np.zeros(n, dtype=np.int64)
    path[-1] = np.argmax(score[-1])
    for t in range(n - 2, -1, -1):
        path[t] = back[t + 1, path[t + 1]]
    return path


def quicksort(a: Any) -> Any:
    stack = np.zeros(200, dtype=np.int64)
    stack[1] = len(a) - 1
    top = 2
    while top > 0:
        top -= 2
        lo, hi = (stack[top], stack[top + 1])
        if lo >= hi:
            continue
        pivot = a[hi]
        i = lo
        for j in range(lo, hi):
            if a[j] < pivot:
                a[i], a[j] = (a[j], a[i])
                i += 1
        a[i], a[hi] = (a[hi], a[i])
        stack[top] = lo
        stack[top + 1] = i - 1
        stack[top + 2] = i + 1
        stack[top + 3] = hi
        top += 4
    return a


def arguments() -> dict[str, tuple[Any, ...]]:
    rng = np.random.default_rng(0)
    square = rng.normal(size=(200, 200))
    return {
        "longest_collatz": (30_000,),
        "sieve": (np.ones(1_000_000, bool),),
        "insertion_sort": (rng.random(3000),),
        "edit_distance": (rng.integers(0, 4, 800), rng.integers(0, 4, 700)),
        "mandelbrot": (np.zeros((200, 300), np.uint8),),
        "distances": (rng.random((500, 3)),),
        "moving_average": (rng.random(500_000),),
        "newton_roots": (rng.random(10_000) + 1,),
        "conjugate_gradients": (square @ square.T + 200 * np.eye(200), rng.random(200)),
        "heat_by_elements": (rng.random((100, 120)),),
        "dijkstra": (rng.random((600, 600)),),
        "elimination": (square, rng.random(200)),
        "kmeans": (rng.random((3000, 2)), rng.random((4, 2)) / 2 + 0.25),
        "histogram": (rng.random(500_000),),
        "binary_search": (np.sort(rng.random(10_000)), rng.random(30_000)),
        "product_by_elements": (rng.random((150, 150)), rng.random((150, 150))),
        "congruential": (np.zeros(300_000),),
        "pair_forces": (rng.random((300, 3)),),
        "rolling_moments": (rng.random(30_000),),
        "viterbi": (rng.random((8, 8)), rng.random((8, 3)), rng.integers(0, 3, 3000)),
        "quicksort": (rng.random(30_000),),
    }
