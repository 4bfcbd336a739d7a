"""Model packages, read and written by pyort and by the real package."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

import pyort
from support.models import assert_same
from support.native import affine_model

X = np.ones((1, 4), np.float32)
CPU = {"ep": "CPUExecutionProvider", "executor_info": {"ort": {"model_file": "model.onnx"}}}


def package_at(root, manifest=None, **variants):
    """Each variant has a folder with the model, in the folder of the component `main`."""
    for name in variants:
        (root / "main" / name).mkdir(parents=True)
        onnx.save(affine_model(), root / "main" / name / "model.onnx")
    (root / "main" / "component.json").write_text(json.dumps({"variants": variants}))
    whole = {"schema_version": "1.0", "components": {"main": "main"}} | (manifest or {})
    (root / "manifest.json").write_text(json.dumps(whole))
    return str(root)


def selected(ort, root):
    return ort.ModelPackageContext(str(root)).select_component("main", ort.ModelPackageOptions(ort.SessionOptions()))


def test_the_variant_for_the_provider_is_loaded_with_its_options(ort, tmp_path):
    info = {"model_file": "model.onnx", "session_options": {"session.intra_op_num_threads": "3"}}
    others = {"cuda": CPU | {"ep": "CUDAExecutionProvider"}, "npu": CPU | {"device": "npu"}}
    root = package_at(tmp_path, **others, cpu=CPU | {"executor_info": {"ort": "info.json"}}, later=CPU)
    (tmp_path / "main/cpu/info.json").write_text(json.dumps(info))
    context, choice = ort.ModelPackageContext(root), selected(ort, root)
    assert (context.get_schema_version(), context.get_component_names()) == (1, ["main"])
    assert context.get_variant_names("main") == ["cuda", "npu", "cpu", "later"]
    assert context.get_variant_ep_name("main", "cuda") == "CUDAExecutionProvider"
    assert choice.get_selected_variant_folder_path() == context.resolve_string_ref("main/cpu", must_exist=True)
    assert choice.create_session().get_session_options().intra_op_num_threads == 3
    assert choice.create_session(ort.SessionOptions()).get_session_options().intra_op_num_threads == 0
    assert_same(choice.create_session().run(None, {"x": X}), [3 * X])


def with_info(**info):
    return CPU | {"executor_info": {"ort": info}}


@pytest.mark.parametrize(
    ("manifest", "variant", "words"),
    [
        ({"schema_version": "2.0"}, CPU, "major 2 is not supported"),
        ({"extra": 1}, CPU, "unknown field 'extra'"),
        ({}, CPU | {"ep": 1}, "'ep' must be a string"),
        ({}, CPU | {"variant_directory": "absent"}, "does not exist"),
        ({}, with_info(model_file="../../../model.onnx"), "not allowed in portable layout"),
        ({}, with_info(model_file="out/model.onnx"), "escapes package_root"),
        ({}, with_info(session_options={"session.optimized_model_filepath": "a"}), "cannot be set"),
        ({}, CPU | {"device": "gpu"}, "No suitable model variant"),
    ],
)
def test_refusals(ort, tmp_path, manifest, variant, words):
    root = package_at(tmp_path / "package", manifest, cpu=variant)
    (tmp_path / "package/main/cpu/out").symlink_to(tmp_path)
    with pytest.raises(RuntimeError, match=words):
        selected(ort, root)


@pytest.mark.parametrize("reader", [pyort, onnxruntime], ids=lambda package: package.__name__)
def test_what_one_writes_the_other_reads(ort, reader, tmp_path):
    (tmp_path / "files").mkdir()
    onnx.save(affine_model(), tmp_path / "files/model.onnx", save_as_external_data=True, size_threshold=0)
    with ort.ModelPackage() as package:
        uri = package.add_shared_asset(str(tmp_path / "files"))
        package.set_metadata("name", "1.2")
        package.set_component_inline("main", '{"variants": {}}')
        package.set_variant("main", "cpu", json.dumps(with_info(model_file=f"{uri}/model.onnx")))
        package.set_additional_metadata_json("variant", "main", "cpu", "[1]")
        package.commit(str(tmp_path / "package"))
        assert reader.ModelPackage.open(str(tmp_path / "package")).get_info() == package.get_info()
    assert uri == reader.ModelPackage.compute_directory_hash(str(tmp_path / "files"))
    assert_same(selected(reader, tmp_path / "package").create_session().run(None, {"x": X}), [3 * X])
    with pytest.raises(ValueError, match="closed"):
        package.get_info()


@pytest.mark.parametrize("mode", list(pyort.ModelPackageWriteMode))
def test_a_copy_is_whole_and_pruning_spares_what_is_used(mode, tmp_path):
    package = pyort.ModelPackage.open(package_at(tmp_path / "old", a=CPU, b=CPU))
    package.commit(tmp_path / "new", mode)
    package.set_variant("main", "c", json.dumps(json.loads(package.get_variant_json("main", "b"))))
    package.remove_variant("main", "a")
    package.commit()
    package.prune()
    assert [(tmp_path / root / "main" / name).exists() for root in ("old", "new") for name in "ab"] == [1, 1, 0, 1]
    assert_same(selected(onnxruntime, tmp_path / "new").create_session().run(None, {"x": X}), [3 * X])
    with pytest.raises(RuntimeError, match="is not empty"):
        package.commit(tmp_path / "old")


def test_a_commit_that_fails_leaves_nothing(tmp_path):
    (tmp_path / "files").mkdir()
    package = pyort.ModelPackage()
    package.add_shared_asset(tmp_path / "files")
    (tmp_path / "files/late").touch()
    with pytest.raises(RuntimeError, match="has changed since it was added"):
        package.commit(tmp_path / "package")
    assert [path.name for path in tmp_path.iterdir()] == ["files"]
