"""Find the principal components of a tall matrix, in arrayx chunks on a Dask cluster.

No process ever holds the whole matrix. Its columns mix sources of known variances, which the components recover.
"""

import argparse
from contextlib import ExitStack

import dask.array as da
from distributed import Client, LocalCluster

import arrayx as xp

COLUMNS, CHUNK_ROWS = 64, 20_000


def spreads() -> xp.Array:
    return xp.linspace(8, 1, COLUMNS) ** 2


def load_chunk(block_id: tuple[int, int]) -> xp.Array:
    """This stands for reading a file. Dask may call it again after losing a worker, so it has its own seed."""
    rotation = xp.linalg.qr(xp.random.default_rng(0).normal(size=(COLUMNS, COLUMNS))).Q
    return xp.random.default_rng(1 + block_id[0]).normal(scale=spreads(), size=(CHUNK_ROWS, COLUMNS)) @ rotation + 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--scheduler", help="the address of a running cluster (default: start two workers here)")
    options = parser.parse_args()

    with ExitStack() as stack:
        local = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "500MB", "dashboard_address": "127.0.0.1:0"}
        stack.enter_context(Client(options.scheduler or stack.enter_context(LocalCluster(host="127.0.0.1", **local))))
        chunks = (CHUNK_ROWS,) * max(1, options.rows // CHUNK_ROWS), (COLUMNS,)
        x = da.map_blocks(load_chunk, chunks=chunks, meta=xp.empty((0, 0)))
        centred = x - x.mean(axis=0).compute()
        covariance = (centred.T @ centred / (len(x) - 1)).compute()

    found = xp.sqrt(xp.flip(xp.linalg.eigvalsh(covariance)))
    print(f"data: {x.nbytes / 1e9:.2f} GB in {x.npartitions} chunks")
    print(f"result: {type(covariance).__module__}.{type(covariance).__name__}")
    print(f"largest spreads: {found[:3]}")
    print(f"largest relative error: {xp.max(abs(found / spreads() - 1)):.4f}")


if __name__ == "__main__":
    main()
