"""Small models that have each part of the .ort format between them, with feeds."""

import numpy as np
from onnx import helper, numpy_helper

from support.saved import parsed

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def _described():
    model = parsed("(float[batch,4] x) => (float[batch,3] y) { t = MatMul(x, w) y = Relu(t) }", w=floats(4, 3))
    model.producer_name, model.domain, model.model_version, model.doc_string = "maker", "tests", 7, "about"
    model.graph.doc_string = "the graph"
    model.metadata_props.add(key="k", value="vé")
    return model, {"x": floats(2, 4)}


def _nested():
    text = """(float[3] x, int64 n) => (float[3] y, float[?,3] all) {
        y, all = Loop<body = body (int64 i, bool go, float[3] v) => (bool more, float[3] next, float[3] kept) {
            more = Identity(go)
            even = Less(i, one)
            next = If<
                then_branch = first () => (float[3] a) <float[3] own = {1, 2, 3}> { a = Mul(v, own) },
                else_branch = later () => (float[3] b) { b = Add(v, x) }
            >(even)
            kept = Neg(next)
        }>(n, "", x)
    }"""
    return parsed(text, one=np.int64(1)), {"x": floats(3), "n": np.array(3)}


def _sparse():
    model = parsed("(float[2,50] x) => (float[2,50] y) { y = Add(x, w) }")
    values, indices = numpy_helper.from_array(floats(3), "w"), numpy_helper.from_array(np.array([0, 7, 99]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 50]))
    return model, {"x": floats(2, 50)}


def _classical():
    text = f"""(map(string, float) x) => (string[1] label, seq(map(string, float)) scores, int64[1] code) {{
        v = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(x)
        label, p = ai.onnx.ml.LinearClassifier<
            classlabels_strings = ["no", "yes"], coefficients = [1.0, 2.0, -3.0, 4.0], intercepts = [0.5, 0.0]
        >(v)
        scores = ai.onnx.ml.ZipMap<classlabels_strings = ["no", "yes"]>(p)
        code = ai.onnx.ml.CategoryMapper<
            cats_strings = ["yes", "no", {", ".join(f'"{n}"' for n in range(58))}], cats_int64s = {[*range(-2, 58)]}
        >(label)
    }}"""
    return parsed(text), {"x": {"a": 1.0, "b": 2.0}}


def _attributes():
    text = """(float[?] x, int64[1] i, float[1] d) => (float[?] y, string[1] name, int32[?] filled, float16[?] half) {
        soft = LeakyRelu<alpha = 0.25>(x)
        hard = HardSigmoid<beta = 0.0>(soft)
        y = Add(hard, d)
        name = Gather<axis = -1>(names, i)
        size = Shape(x)
        filled = ConstantOfShape<value = int32[1] {7}>(size)
        half = Cast<to = 10>(x)
    }"""
    model = parsed(text, names=np.array(["é", "b"], object), d=floats(1))
    return model, {"x": floats(5), "i": np.array([0])}


CASES = {make.__name__[1:]: make() for make in (_described, _nested, _sparse, _classical, _attributes)}
