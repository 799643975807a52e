"""More models of the kinds in the `train` suite, to show whether its speed holds beyond it."""

from typing import Any

from workload import f32, ints, workload


def module(nn: Any, forward: Any, **children: Any) -> Any:
    """Return a module that has these children, and passes itself and its input to `forward`."""
    made = type("Model", (nn.Module,), {"forward": forward})()
    for name, child in children.items():
        made.add_module(name, child)
    return made


def residual(nn: Any, *layers: Any, shortcut: Any = None) -> Any:
    return module(
        nn, lambda m, x: m.body(x) + m.shortcut(x), body=nn.Sequential(*layers), shortcut=shortcut or nn.Identity()
    )


def normalised(nn: Any, inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> list[Any]:
    return [nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False), nn.BatchNorm2d(outputs)]


def pooled(nn: Any, channels: int) -> list[Any]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 10)]


@workload("more_train", f32(32, 64), ints(10, 32))
def deep_narrow_mlp(nn: Any) -> Any:
    layers = [layer for _ in range(8) for layer in (nn.Linear(64, 64), nn.LayerNorm(64), nn.Tanh())]
    return nn.Sequential(*layers, nn.Linear(64, 10))


@workload("more_train", f32(1024, 300), ints(1000, 1024))
def wide_mlp(nn: Any) -> Any:
    return nn.Sequential(nn.Linear(300, 1024), nn.BatchNorm1d(1024), nn.SiLU(), nn.Linear(1024, 1000))


@workload("more_train", f32(64, 1, 28, 28), ints(10, 64))
def lenet(nn: Any) -> Any:
    first, second = ([nn.Conv2d(a, b, 5), nn.Tanh(), nn.AvgPool2d(2)] for a, b in ((1, 6), (6, 16)))
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(256, 84), nn.Sigmoid(), nn.Linear(84, 10))


@workload("more_train", f32(16, 3, 64, 64), ints(10, 16))
def resnet(nn: Any) -> Any:
    layers = [*normalised(nn, 3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    for a, b in ((64, 64), (64, 128), (128, 256), (256, 512)):
        shortcut = nn.Sequential(*normalised(nn, a, b, 1, 2)) if a != b else None
        body = *normalised(nn, a, b, 3, b // a), nn.ReLU(inplace=True), *normalised(nn, b, b, 3)
        layers += [residual(nn, *body, shortcut=shortcut), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, *pooled(nn, 512))


@workload("more_train", f32(16, 3, 64, 64), ints(10, 16))
def mobilenet(nn: Any) -> Any:
    layers = [*normalised(nn, 3, 32, 3, 2), nn.ReLU6()]
    for a, b in ((32, 64), (64, 128), (128, 128)):
        layers += [*normalised(nn, a, a, 3, b // a, a), nn.ReLU6(), *normalised(nn, a, b, 1), nn.Hardswish()]
    return nn.Sequential(*layers, *pooled(nn, 128))


@workload("more_train", f32(8, 3, 32, 32), ints(5, 8, 32, 32))
def segmenter(nn: Any) -> Any:
    def after(channels: int) -> list[Any]:
        return [nn.GroupNorm(8, channels), nn.LeakyReLU(0.2)]

    down = [nn.Conv2d(3, 32, 4, 2, 1), *after(32), nn.Conv2d(32, 64, 4, 2, 1), *after(64)]
    up = [nn.ConvTranspose2d(64, 32, 4, 2, 1), *after(32), nn.Upsample(scale_factor=2), nn.Conv2d(32, 5, 3, padding=1)]
    return nn.Sequential(*down, *up)


@workload("more_train", f32(32, 16, 512), ints(10, 32))
def dilated_conv1d(nn: Any) -> Any:
    layers = [each for d in (2, 4) for each in (nn.Conv1d(64, 64, 3, padding=d, dilation=d), nn.ELU())]
    return nn.Sequential(
        nn.Conv1d(16, 64, 5), nn.GELU(), *layers, nn.AdaptiveMaxPool1d(1), nn.Flatten(), nn.Linear(64, 10)
    )


@workload("more_train", f32(4, 2, 16, 24, 24), ints(10, 4))
def conv3d(nn: Any) -> Any:
    first, second = ([nn.Conv3d(a, b, 3, padding=1), nn.ReLU(), nn.MaxPool3d(2)] for a, b in ((2, 16), (16, 32)))
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(32 * 4 * 6 * 6, 10))


def recurrent(kind: str, inputs: int, width: int, layers: int) -> Any:
    def build(nn: Any) -> Any:
        core = getattr(nn, kind)(inputs, width, layers, batch_first=True)
        return module(nn, lambda m, x: m.head(m.core(x)[0][:, -1]), core=core, head=nn.Linear(width, 10))

    build.__name__ = f"{kind.lower()}_{width}"
    return build


for shape in (("LSTM", 64, 256, 2), ("LSTM", 16, 64, 1), ("GRU", 64, 128, 1), ("RNN", 64, 128, 1)):
    workload("more_train", f32(32, 50, shape[1]), ints(10, 32))(recurrent(*shape))


@workload("more_train", ints(8000, 2, 512), ints(8000, 2 * 512))
def language_model(nn: Any) -> Any:
    def forward(m: Any, tokens: Any) -> Any:
        return m.head(m.layer(m.embed(tokens), m.mask, is_causal=True)).reshape(-1, 8000)

    layer = nn.TransformerEncoderLayer(128, 4, 512, dropout=0.0, batch_first=True, norm_first=True)
    model = module(nn, forward, embed=nn.Embedding(8000, 128), layer=layer, head=nn.Linear(128, 8000))
    model.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(512))
    return model
