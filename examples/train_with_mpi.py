"""Train a classifier of points on a spiral, with each batch divided among the ranks.

    mpiexec -n 2 python examples/train_with_mpi.py

Without mpiexec it runs as one rank. If the ranks divide the batch, their number changes the result only by rounding.
"""

import argparse

import arrayx as xp
from arrayx import distributed as dist
from arrayx import nn, optim
from arrayx.data import DataLoader, TensorDataset

ARMS, BATCH = 4, 192


def spiral(count: int, seed: int) -> tuple[xp.Array, xp.Array]:
    rng = xp.random.default_rng(seed)
    arms, radii = rng.integers(ARMS, size=count), rng.uniform(0.2, 2, size=count)
    angles = 2 * radii + arms * (2 * xp.pi / ARMS) + rng.normal(scale=0.2, size=count)
    return xp.stack([radii * xp.cos(angles), radii * xp.sin(angles)], axis=1).astype(xp.float32), arms


def report(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--save", help="a .safetensors file for the weights")
    options = parser.parse_args()

    rank, ranks = dist.get_rank(), dist.get_world_size()
    report(f"ranks: {ranks}")
    xp.random.seed(rank)  # the wrapper gives every rank the weights that rank 0 drew
    layers = nn.Linear(2, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, ARMS)
    model = dist.DistributedDataParallel(nn.Sequential(*layers))
    optimizer = optim.AdamW(model.parameters(), lr=0.003)
    data = TensorDataset(*spiral(40 * BATCH, seed=1))
    sampler = dist.DistributedSampler(data)
    loader = DataLoader(data, batch_size=max(1, BATCH // ranks), sampler=sampler)

    for epoch in range(options.epochs):
        sampler.set_epoch(epoch)
        total = xp.zeros(())
        for points, arms in loader:
            loss = nn.functional.cross_entropy(model(points), arms)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.detach()
        report(f"loss in epoch {epoch + 1}: {dist.all_reduce(total, 'mean') / len(loader):.5f}")

    points, arms = spiral(2000, seed=2)
    with xp.no_grad():
        hits = xp.argmax(model(points[rank::ranks]), axis=1) == arms[rank::ranks]
    report(f"held-out accuracy: {xp.mean(dist.all_gather(hits)):.4f}")
    if options.save and rank == 0:
        xp.save(options.save, model.module.state_dict())


if __name__ == "__main__":
    main()
