"""Long chains of arithmetic, pairwise kernels and stencils, where a compiler has the most to gain."""

from typing import Any

from workload import c128, cast, f32, f64, ints, mask, positive, workload

M = 1_000_000


# Chains
@workload("arithmetic", c128(600, 600))
def mandelbrot_steps(xp: Any, c: Any) -> Any:
    z = c = 0.3 * c
    for _ in range(6):
        z = z * z + c
    return xp.real(z) ** 2 + xp.imag(z) ** 2 < 4


@workload("arithmetic", f32(500, 500), f32(500, 500))
def escape_counts(xp: Any, a: Any, b: Any) -> Any:
    x, y, count = a, b, xp.zeros(a.shape, dtype=xp.int32)
    for _ in range(12):
        inside = x * x + y * y < 4
        x, y = xp.where(inside, x * x - y * y + a, x), xp.where(inside, 2 * x * y + b, y)
        count = count + xp.astype(inside, xp.int32)
    return count


@workload("arithmetic", f32(M, scale=0.2))
def horner(xp: Any, x: Any) -> Any:
    y = x
    for k in range(1, 25):
        y = y * x + 1 / k
    return y


@workload("arithmetic", f64(200_000), f64(200_000), f64(200_000))
def lorenz_ensemble(xp: Any, x: Any, y: Any, z: Any) -> Any:
    for _ in range(8):
        x, y, z = x + 0.1 * (y - x), y + 0.01 * (x * (28 - z) - y), z + 0.01 * (x * y - 2.5 * z)
    return x + y + z


@workload("arithmetic", positive(M // 2, dtype="float64"))
def newton_roots(xp: Any, a: Any) -> Any:
    x = a
    for _ in range(5):
        x = (2 * x + a / (x * x)) / 3
    return x


@workload("arithmetic", ints(2**32, M, dtype="uint32"))
def hash_rounds(xp: Any, h: Any) -> Any:
    for _ in range(3):
        h = (h ^ (h >> 16)) * 0x45D9F3B
        h = ((h << 13) | (h >> 19)) * 5 + 0x2654_6B64
    return h


@workload("arithmetic", ints(2**20, M // 2))
def collatz_steps(xp: Any, n: Any) -> Any:
    for _ in range(10):
        n = xp.where(n % 2 == 0, n // 2, 3 * n + 1)
    return n


@workload("arithmetic", ints(10**9, M, dtype="int32"))
def digit_sums(xp: Any, n: Any) -> Any:
    total = n % 10
    for _ in range(8):
        n = n // 10
        total = total + n % 10
    return total


@workload("arithmetic", f64(200_000, 3), f64(200_000, 3))
def cross_products(xp: Any, a: Any, b: Any) -> Any:
    return xp.linalg.cross(a, b)


@workload("arithmetic", f32(100_000, 3, 3), f32(100_000, 3))
def rotated_points(xp: Any, turns: Any, points: Any) -> Any:
    moved = (turns @ points[:, :, None])[:, :, 0]
    return xp.sum(moved * moved, axis=-1)


# Pairs
@workload("arithmetic", f32(1200, 3), f32(1500, 3))
def chamfer(xp: Any, a: Any, b: Any) -> Any:
    return xp.min(xp.sum((a[:, None, :] - b) ** 2, axis=-1), axis=1)


@workload("arithmetic", f64(1000, 2), f64(1000))
def cauchy_kernel(xp: Any, x: Any, weights: Any) -> Any:
    return xp.sum(weights / (1 + xp.sum((x[:, None, :] - x) ** 2, axis=-1)), axis=1)


@workload("arithmetic", f32(400, 32), f32(500, 32))
def manhattan(xp: Any, a: Any, b: Any) -> Any:
    return xp.sum(xp.abs(a[:, None, :] - b), axis=-1)


@workload("arithmetic", ints(1000, 1500, dtype="int32"), ints(1000, 1500, dtype="int32"))
def inversions(xp: Any, a: Any, b: Any) -> Any:
    return xp.count_nonzero((a[:, None] < a) & (b[:, None] > b), axis=1)


@workload("arithmetic", ints(99, 160, 160, dtype="int32"))
def shortest_paths(xp: Any, d: Any) -> Any:
    return xp.min(d[:, :, None] + d, axis=1)


# Stencils
@workload("arithmetic", f32(96, 96, 96))
def laplacian(xp: Any, u: Any) -> Any:
    c = slice(1, -1)
    return u[2:, c, c] + u[:-2, c, c] + u[c, 2:, c] + u[c, :-2, c] + u[c, c, 2:] + u[c, c, :-2] - 6 * u[c, c, c]


@workload("arithmetic", f32(1000, 1000))
def sobel(xp: Any, u: Any) -> Any:
    down, across = u[:-2] + 2 * u[1:-1] + u[2:], u[:, :-2] + 2 * u[:, 1:-1] + u[:, 2:]
    return xp.sqrt((down[:, 2:] - down[:, :-2]) ** 2 + (across[2:] - across[:-2]) ** 2)


@workload("arithmetic", f64(600, 600), f64(600, 600))
def gray_scott(xp: Any, u: Any, v: Any) -> Any:
    around = xp.roll(u, 1, axis=0) + xp.roll(u, -1, axis=0) + xp.roll(u, 1, axis=1) + xp.roll(u, -1, axis=1)
    return u + 0.16 * (around - 4 * u) - u * v * v + 0.035 * (1 - u)


@workload("arithmetic", ints(256, 1200, 1200, dtype="uint8"))
def box_blur(xp: Any, image: Any) -> Any:
    wide = xp.astype(image, xp.int32)
    total = sum(wide[i : 1198 + i, j : 1198 + j] for i in range(3) for j in range(3))
    return xp.astype(total // 9, xp.uint8)


@workload("arithmetic", cast(mask(1200, 1200), "uint8"))
def life_bytes(xp: Any, cells: Any) -> Any:
    total = sum(cells[i : 1198 + i, j : 1198 + j] for i in range(3) for j in range(3))
    return (total == 3) | ((total == 4) & (cells[1:-1, 1:-1] == 1))
