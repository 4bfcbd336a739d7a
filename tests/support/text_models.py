"""Models written in ONNX's text syntax, which suits subgraphs."""

from onnx import helper, parser

from support.models import assert_same, open_reference, run_all, run_model, run_on_onnxruntime


def parsed(graph, opset=21):
    if not isinstance(graph, str):
        return graph
    return helper.make_model(parser.parse_graph(graph), opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def run(graph, opset=21, **feeds):
    """The outputs, which must not depend on optimization."""
    model = parsed(graph, opset)
    results = run_model(model, feeds)
    assert_same(results, run_all(open_reference(model), feeds))
    return results


def agrees(graph, opset=21, **feeds):
    assert_same(run(graph, opset, **feeds), run_on_onnxruntime(parsed(graph, opset), feeds))
