import random

import pytest

from softwave.runtime.commands import Nothing
from softwave.runtime.errors import GraphError
from softwave.runtime.graph import Graph


@pytest.mark.parametrize("seed", range(5))
def test_a_clone_runs_every_node_after_its_dependencies(seed):
    generator, graph = random.Random(seed), Graph()
    nodes = [graph.add(Nothing()) for _ in range(40)]
    generator.shuffle(nodes)
    edges = {tuple(sorted(generator.sample(range(40), 2))) for _ in range(120)}
    for first, second in edges:
        graph.connect(nodes[first], nodes[second])
    clone = graph.clone()
    place = [clone.order().index(clone.copies[node]) for node in nodes]
    assert all(place[first] < place[second] for first, second in edges)


def test_removing_a_node_breaks_its_cycle():
    graph = Graph()
    first = graph.add(Nothing())
    second = graph.add(Nothing(), [first])
    graph.connect(second, first)
    with pytest.raises(GraphError, match="cycle"):
        graph.order()
    graph.remove(second)
    assert graph.order() == [first]
