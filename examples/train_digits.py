"""Train a small convolutional network on the UCI handwritten digits (E. Alpaydin and C. Kaynak).

With --checkpoint, each epoch is saved. Stop the run at any time and start it again: it ends with the same bits.
"""

import argparse
import hashlib
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from tqdm import tqdm

import arrayx as xp
from arrayx import nn
from arrayx.data import DataLoader, TensorDataset, random_split
from arrayx.optim import AdamW
from arrayx.optim.lr_scheduler import OneCycleLR


def build_model() -> nn.Module:
    def block(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]

    head = [nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(0.3), nn.Linear(64 * 4 * 4, 10)]
    return nn.Sequential(*block(1, 32), *block(32, 64), *head)


def load_data(batch_size: int = 64) -> tuple[DataLoader[Any], DataLoader[Any]]:
    """Return loaders of three quarters of the images, shuffled, and of the rest."""
    pixels, labels = load_digits(return_X_y=True)
    images = xp.asarray(pixels / 16, dtype=xp.float32).reshape(-1, 1, 8, 8)
    train, test = random_split(TensorDataset(images, xp.asarray(labels)), [0.75, 0.25], xp.random.default_rng(0))
    return DataLoader(train, batch_size, shuffle=True), DataLoader(test, batch_size)


def accuracy(model: nn.Module, batches: DataLoader[Any], device: str) -> float:
    model.eval()
    with xp.no_grad():
        hits = [
            xp.argmax(model(images.to_device(device)), axis=1) == labels.to_device(device) for images, labels in batches
        ]
    return float(xp.mean(xp.concat(hits)))


def plot(losses: list[float], path: Path) -> None:
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.semilogy(losses, linewidth=0.8)
    axes.set(xlabel="Step", ylabel="Cross-entropy of the batch")
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--device", default="cpu", help="where the model trains, such as opencl:0")
    parser.add_argument("--checkpoint", type=Path, help="a .safetensors file to save to, and to resume from")
    parser.add_argument("--stop-after", type=int, help="stop once so many epochs are done")
    parser.add_argument("--plot", type=Path, default=Path("loss.png"))
    options = parser.parse_args()

    xp.random.seed(0)  # the global generator draws the weights, the order of the images and the dropout masks
    train, test = load_data()
    model = build_model().to(options.device)
    optimizer = AdamW(model.parameters(), weight_decay=0.05)
    scheduler = OneCycleLR(optimizer, max_lr=0.01, epochs=options.epochs, steps_per_epoch=len(train))
    parts: dict[str, Any] = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
    losses: list[float] = []

    if options.checkpoint and options.checkpoint.exists():
        saved = xp.load(options.checkpoint)
        if saved["epochs"] != options.epochs:
            parser.error(f"{options.checkpoint} is from a run with --epochs {saved['epochs']}")
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        xp.random.set_state(saved["generator"])
        losses = saved["losses"]

    last = min(options.epochs, options.stop_after or options.epochs)
    with tqdm(total=options.epochs * len(train), initial=len(losses), unit="batch") as progress:
        for _ in range(len(losses) // len(train), last):
            for images, labels in train:
                scores = model(images.to_device(options.device))
                loss = nn.functional.cross_entropy(scores, labels.to_device(options.device))
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                scheduler.step()
                losses.append(loss.item())
                progress.set_postfix(loss=f"{losses[-1]:.4f}", refresh=False)
                progress.update()
            if options.checkpoint:
                state = {name: part.state_dict() for name, part in parts.items()}
                rest = {"generator": xp.random.get_state(), "losses": losses, "epochs": options.epochs}
                xp.save(options.checkpoint, state | rest)

    plot(losses, options.plot)
    print(f"held-out accuracy: {accuracy(model, test, options.device):.4f}")
    print(f"weights: {hashlib.sha256(b''.join(x.tobytes() for x in model.state_dict().values())).hexdigest()}")
    print(f"loss plot: {options.plot}")


if __name__ == "__main__":
    main()
