from pyort.graph.ir import Graph, Node, Value


def test_a_replaced_value_loses_its_readers_and_its_place_among_the_outputs():
    old, new, other, graph = Value("old"), Value("new"), Value("other"), Graph()
    node = graph.add(Node("Sum", [old, other, old], [Value("y")]))
    graph.outputs = [old, other]
    graph.replace(old, new)
    graph.replace(other, other)
    assert (node.inputs, graph.outputs) == ([new, other, new], [new, other])
    assert (list(old.readers), list(new.readers)) == ([], [node])
