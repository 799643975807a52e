from layer_cases import check, each, function, layer

CASES = [
    layer(lambda nn: nn.Linear(3, 4), (2, 5, 3)),
    layer(lambda nn: nn.Linear(3, 4, bias=False), (3,)),
    layer(lambda nn: nn.Linear(3, 4), (0, 3)),
    layer(lambda nn: nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 2), nn.GELU()), (5, 3)),
    layer(lambda nn: nn.Dropout(0.3), (2, 3), is_random=True),
    function(lambda F, x: F.softmax(x, 1), (2, 3)),
    *[
        function(lambda F, x, m=mode, w=widths: F.pad(x, w, m), (2, 3, 4, 5))
        for mode in ("constant", "reflect", "replicate", "circular")
        for widths in ((1, 2, 3, 0), (-1, 3, 2, -1), (3, -2, -1, -1), (0, 0, 0, 0))
    ],
]


@each(CASES)
def test_matches_pytorch(case):
    check(case)
