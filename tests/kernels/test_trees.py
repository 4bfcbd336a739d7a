import numpy as np
import pytest
from skl2onnx import to_onnx
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier, RandomForestRegressor

from support.engine import assert_native, normal

X = normal(200, 6)


@pytest.mark.parametrize("mode", [b"BRANCH_LEQ", b"BRANCH_GT"])
@pytest.mark.parametrize(
    ("kind", "classes"),
    [
        (RandomForestClassifier, 2),
        (RandomForestRegressor, 5),
        *((GradientBoostingClassifier, count) for count in (2, 3)),
    ],
)
def test_ensembles(kind, classes, mode):
    fitted = kind(n_estimators=11, random_state=0).fit(X, (X[:, :3].sum(1) * 2).astype(int) % classes)
    model = to_onnx(fitted, X[:1], options=None if kind is RandomForestRegressor else {"zipmap": False})
    (modes,) = (each for node in model.graph.node for each in node.attribute if each.name == "nodes_modes")
    modes.strings[:] = [name if name == b"LEAF" else mode for name in modes.strings]
    rows = normal(333, 6)
    rows[::7, 1] = np.nan
    assert_native(model, *({"X": rows[:count]} for count in (1, 333, 3)))
