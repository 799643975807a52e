"""A node that holds graphs, shown with a loop of a fixed length."""

import pytest

import arrayx as xp
from arrayx._graph.graph import on_subgraphs

X, RATE = xp.asarray([0.5, -1.0, 2.0]), xp.asarray(0.25)


@on_subgraphs
def repeat(body, count, *carried):
    for _ in range(count):
        carried = body(*carried)
    return carried


def step(x, rate):
    return x + rate * xp.sin(x), rate


BODY = xp.make_graph(step, X, RATE)


def looped(x):
    return xp.sum(repeat(BODY, 5, x * 2, RATE)[0])


def unrolled(x, wave=xp.sin):
    x = x * 2
    for _ in range(5):
        x = x + RATE * wave(x)
    return xp.sum(x)


def test_a_graph_has_one_node_for_it_and_shows_its_body():
    graph = xp.make_graph(looped, X)
    assert [node.name for node in graph.nodes] == ["multiply", "captured", "repeat", "getitem", "getitem", "sum"]
    assert graph.nodes[2].args[0] is BODY and len(graph.nodes[2].operands) == 2
    assert "repeat({graph(x0: float64[3], x1: float64[]):\n        v0: float64[3] = sin(x0)\n" in repr(graph)
    assert graph(X + 1) == unrolled(X + 1)


def test_a_rewrite_reaches_into_it_and_keeps_it_whole():
    graph = xp.make_graph(looped, X).rewrite(lambda node, args: xp.cos(*args) if node.op is xp.sin else None)
    assert sum(node.name == "repeat" for node in graph.nodes) == 1
    assert graph(X) == unrolled(X, xp.cos)


def test_transforms_and_compile_go_through_it():
    graph, slope = xp.make_graph(looped, X), xp.grad(unrolled)(X)
    xp.testing.assert_close(xp.grad(graph)(X), slope)
    xp.testing.assert_close(xp.make_graph(xp.grad(looped), X)(X), slope)
    xp.testing.assert_close(xp.vmap(graph)(xp.stack([X, -X])), xp.stack([unrolled(X), unrolled(-X)]))
    xp.testing.assert_close(xp.compile(graph, fullgraph=True)(X), unrolled(X))


def written(x, rate):
    x += rate
    return x, rate


@pytest.mark.parametrize("body", [written, lambda x, rate: (x * X, rate), lambda x, rate: (xp.random.random(3), rate)])
def test_a_body_must_be_closed(body):
    with pytest.raises(ValueError, match="a subgraph must not"):
        repeat(xp.make_graph(body, X + 0, RATE), 2, X + 0, RATE)
