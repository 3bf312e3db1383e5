"""Keras and ONNX files."""

import json
import zipfile

import h5py
import numpy as np
import pytest

from pynq_cpsos import InputError, StreamingNetOverlay
from pynq_cpsos.nn.network import Layer
from tests.nn.definitions import in_float
from tests.nn.keras_writer import KerasModel
from tests.support import shared_data

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(0, 2, (40, 6)).astype(np.float32)
W1, B1, W2, B2 = (RANDOM.normal(size=shape).astype(np.float32) for shape in ((6, 8), 8, (8, 3), 3))
NORM = RANDOM.uniform(0.5, 2, (4, 8)).astype(np.float32)


def from_keras(*paths):
    return StreamingNetOverlay.from_keras(*paths, backend="cpu")


def assert_computes(net, *outputs):
    found = net.predict(X.reshape(-1, *net.input_shape))
    for ours, layer in zip(found if len(outputs) > 1 else [found], outputs, strict=True):
        np.testing.assert_allclose(ours, in_float(layer, X), atol=1e-3)


@pytest.mark.parametrize("save", ["save_json", "save_h5", "save_keras"])
def test_each_keras_container_with_two_outputs(save, tmp_path):
    model = KerasModel()
    flat = model.add("Flatten", "flat", model.input("in", 2, 3))
    normalised = model.batch_normalization("norm", model.dense("z", flat, W1, B1, "selu"), *NORM)
    trunk = model.add("Dropout", "drop", model.add("PReLU", "prelu", normalised, {"alpha": B1}), rate=0.5)
    heads = [model.dense("b", trunk, W2, B2, "softmax"), model.dense("a", trunk, -W2, B2)]
    net = from_keras(*getattr(model, save)(tmp_path, heads[::-1]))

    trunk = Layer.input(6).dense(W1, B1).activation("selu").batch_normalization(*NORM).prelu(B1)
    assert_computes(net, trunk.dense(-W2, B2), trunk.dense(W2, B2).activation("softmax"))
    assert (net.input_shape, net.outputs) == ((2, 3), [("a", 3), ("b", 3)])


@pytest.mark.parametrize(
    ("kind", "config", "save", "activation", "parameters"),
    [
        ("Activation", {"activation": "hard_sigmoid"}, "save_h5", "hard_sigmoid", {"slope": 0.2}),
        ("Activation", {"activation": "hard_sigmoid"}, "save_keras", "hard_sigmoid", {"slope": 1 / 6}),
        ("Activation", {"activation": "leaky_relu"}, "save_keras", "leaky_relu", {"alpha": 0.2}),
        ("LeakyReLU", {"negative_slope": 0.1}, "save_keras", "leaky_relu", {"alpha": 0.1}),
        ("ReLU", {"max_value": 1.5}, "save_h5", "capped_relu", {"ceiling": 1.5}),
        ("ReLU", {"negative_slope": 0.5}, "save_h5", "leaky_relu", {"alpha": 0.5}),
        ("ReLU", {"threshold": 0.5}, "save_h5", "thresholded_relu", {"theta": 0.5}),
        ("ELU", {"alpha": 2.0}, "save_h5", "elu", {"alpha": 2}),
        ("Softmax", {"axis": -1}, "save_h5", "softmax", {}),
    ],
)
def test_keras_activations_keep_their_parameters(kind, config, save, activation, parameters, tmp_path):
    model = KerasModel()
    output = model.add(kind, "out", model.input("in", 6), **config)
    net = from_keras(*getattr(model, save)(tmp_path, [output]))
    assert_computes(net, Layer.input(6).activation(activation, **parameters))


def test_an_early_sequential_model_with_its_weights_beside_it(tmp_path):
    model = KerasModel()
    json_path, _ = model.save_json(tmp_path, [model.add("Dense", "d", "in", {"kernel": W1})])
    config = {
        "name": "d",
        "units": 8,
        "use_bias": False,
        "activation": "tanh",
        "batch_input_shape": [None, 6],
    }
    json_path.write_text(
        json.dumps({"class_name": "Sequential", "config": [{"class_name": "Dense", "config": config}]})
    )
    assert_computes(from_keras(json_path), Layer.input(6).dense(W1).activation("tanh"))


@pytest.mark.parametrize(
    ("kind", "config", "message"),
    [
        ("Conv2D", {}, "'odd' is a Conv2D"),
        ("Lambda", {}, "'odd' is a Lambda"),
        ("Activation", {"activation": "swish"}, "'odd' has the activation 'swish'"),
        ("Softmax", {"axis": 1}, "'odd' works along axis 1"),
        ("Softmax", {}, r"'odd' takes an input of shape \(2, 3\)"),
        ("PReLU", {}, "'odd' needs 1 arrays"),
    ],
)
def test_an_unsupported_keras_layer_is_refused_by_name(kind, config, message, tmp_path):
    model = KerasModel()
    with pytest.raises(InputError, match=message):
        from_keras(*model.save_keras(tmp_path, [model.add(kind, "odd", model.input("in", 2, 3), **config)]))


def small_model():
    model = KerasModel()
    return model, [model.dense("d", model.input("in", 6), W1, B1)]


@pytest.mark.parametrize("save", ["save_json", "save_h5", "save_keras"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_keras_file_is_named(save, kept, tmp_path):
    model, outputs = small_model()
    for position in range(2 if save == "save_json" else 1):
        paths = getattr(model, save)(tmp_path, outputs)
        content = paths[position].read_bytes()
        paths[position].write_bytes(content[: int(len(content) * kept)])
        with pytest.raises(InputError, match=f"Cannot read .*{paths[position].name}"):
            from_keras(*paths)


def test_missing_and_misplaced_files_name_the_remedy(tmp_path):
    model, outputs = small_model()
    json_path, weights = model.save_json(tmp_path, outputs)
    with pytest.raises(InputError, match="only weights"):
        from_keras(weights)
    weights.unlink()
    with pytest.raises(InputError, match="Name the weights file"):
        from_keras(json_path)
    with pytest.raises(InputError, match="does not exist"):
        from_keras(json_path, weights)


def test_oversized_weights_are_refused_before_they_are_read(tmp_path):
    model, outputs = small_model()
    paths = model.save_json(tmp_path, outputs)
    with h5py.File(paths[1], "r+") as file:
        del file["d/d/kernel:0"]
        file.create_dataset("d/d/kernel:0", (10**6, 10**6), "f4", chunks=True)
    with pytest.raises(InputError, match="The limit is"):
        from_keras(*paths)


def test_an_archive_of_something_else_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.keras", "w") as archive:
        archive.writestr("data.pkl", "")
    with pytest.raises(InputError, match=r"config\.json"):
        from_keras(tmp_path / "model.keras")


def onnx_file(folder, body, outputs="float[N,?] y", inputs="float[N,6] x"):
    onnx = pytest.importorskip("onnx")
    header = '<ir_version: 8, opset_import: ["" : 17]>'
    model = onnx.parser.parse_model(f"{header} graph ({inputs}) => ({outputs}) {{ {body} }}")
    constants = {"W1": W1, "B1": B1, "W2": W2, "B2": B2, "T1": W1.T, "zero": 0, "two": 2}
    constants |= {f"N{i}": row for i, row in enumerate(NORM)}
    for name, value in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value, np.float32), name))
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


ONNX_ACTIVATIONS = [
    *(
        f"{kind}(h)"
        for kind in ("Relu", "LeakyRelu", "Selu", "Sigmoid", "Tanh", "Softplus", "Softsign", "Softmax")
    ),
    *(
        "Elu<alpha=0.5>(h)",
        "HardSigmoid<alpha=0.1>(h)",
        "ThresholdedRelu(h)",
        "PRelu(h, B1)",
        "Clip(h, zero, two)",
    ),
    *("Sub(h, B1)", "Sub(B1, h)", "Div(h, N0)", "Identity(h)", "BatchNormalization(h, N0, N1, N2, N3)"),
]


@pytest.mark.parametrize(
    "body",
    [
        *(f"h = Gemm<transB=1>(x, T1, B1) \n y = {activation}" for activation in ONNX_ACTIVATIONS),
        "h = Gemm<alpha=0.5, beta=2.0>(x, W1, B1) \n s = Mul(N0, h) \n y = Add(s, N1)",
        "w = Transpose(T1) \n f = Flatten(x) \n h = MatMul(f, w) \n b = Add(B1, h) \n y = Gemm(b, W2)",
        "s = Constant<value=int64[2] {-1, 6}>() \n f = Reshape(x, s) \n y = MatMul(f, W1)",
    ],
)
def test_onnx_graphs_agree_with_onnx_runtime(body, tmp_path):
    path = onnx_file(tmp_path, body)
    session = pytest.importorskip("onnxruntime").InferenceSession(path)
    found = StreamingNetOverlay.from_onnx(path, backend="cpu").predict(X)
    np.testing.assert_allclose(found, session.run(None, {"x": X})[0], atol=1e-3)


def test_an_onnx_value_may_be_read_before_and_after_its_bias(tmp_path):
    path = onnx_file(tmp_path, "h = MatMul(x, W1) \n y = Add(h, B1)", "float[N,8] y, float[N,8] h")
    x = Layer.input(6)
    assert_computes(StreamingNetOverlay.from_onnx(path, backend="cpu"), x.dense(W1, B1), x.dense(W1))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Conv(x, W1)", "'y' is a Conv,"),
        ("h = Relu(x) \n y = Add(h, x)", "Add of 2 computed values"),
        ("y = MatMul(W2, x)", "samples in columns"),
        ("y = Softmax<axis=0>(x)", "axis 0"),
        ("y = Selu<alpha=1.0>(x)", "its own constants"),
        ("y = MatMul(x, W2)", "6 inputs"),
    ],
)
def test_an_unsupported_onnx_node_is_refused_by_name(body, message, tmp_path):
    with pytest.raises(InputError, match=message):
        StreamingNetOverlay.from_onnx(onnx_file(tmp_path, body), backend="cpu")


@pytest.mark.parametrize("kept", [0, 100])
def test_a_truncated_onnx_file_is_named(kept, tmp_path):
    path = onnx_file(tmp_path, "y = Relu(x)")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"Cannot read .*model\.onnx"):
        StreamingNetOverlay.from_onnx(path, backend="cpu")


def test_the_jet_tagger_from_onnx_gives_hls4ml_s_bits():
    pytest.importorskip("onnx")
    folder = shared_data("streaming")
    net = StreamingNetOverlay.from_onnx(folder / "three_layer_keras.onnx", "fixed<16,6>", backend="cpu")
    with np.load(folder / "KERAS_3layer_vectors.npz") as vectors:
        np.testing.assert_array_equal(net.predict(vectors["x"]), vectors["y_vitis"])
