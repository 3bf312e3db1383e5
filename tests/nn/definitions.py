"""What the layers mean, in a few lines of NumPy each."""

import numpy as np

from pynq_cpsos.nn.network import ACTIVATIONS, Layer


def softmax(x):
    exponentials = np.exp(x - x.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def elu(x, alpha):
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


IN_FLOAT = {
    "dense": lambda x, weights, bias: x @ weights + bias,
    "affine": lambda x, scale, bias: x * scale + bias,
    "relu": lambda x: np.maximum(x, 0),
    "capped_relu": lambda x, ceiling: np.clip(x, 0, ceiling),
    "leaky_relu": lambda x, alpha: np.where(x > 0, x, alpha * x),
    "prelu": lambda x, alpha: np.where(x > 0, x, alpha * x),
    "thresholded_relu": lambda x, theta: np.where(x > theta, x, 0),
    "elu": elu,
    "selu": lambda x: 1.05070098 * elu(x, 1.67326324),
    "sigmoid": lambda x: np.exp(-np.logaddexp(0, -x)),
    "hard_sigmoid": lambda x, slope, shift: np.clip(slope * x + shift, 0, 1),
    "tanh": np.tanh,
    "softplus": lambda x: np.logaddexp(0, x),
    "softsign": lambda x: x / (1 + np.abs(x)),
    "softmax": softmax,
}
KINDS = [kind for kind in ACTIVATIONS if kind != "linear"]


def in_float(layer, x):
    if layer.source is None:
        return np.asarray(x, np.float64)
    return IN_FLOAT[layer.kind](in_float(layer.source, x), **layer.parameters)


def wrap(units, bits):
    return (units + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def dense_in_integers(x, weights, bias, bits, fraction):
    """hls4ml's Dense on whole numbers of the last bit: the result, and how many values wrapped."""
    sums = (x.astype(object)[:, :, None] * weights.astype(object) >> fraction).sum(axis=1) + bias
    return wrap(sums, bits).astype(np.int64), np.count_nonzero(wrap(sums, bits) != sums)


def random_dense(random, layer, width, gain=1.0, name="dense"):
    weights = random.normal(0, gain / np.sqrt(layer.width), (layer.width, width)).astype(np.float32)
    return layer.dense(weights, random.normal(0, 0.2, width).astype(np.float32), name)


def random_tree(random, layers=6, widest=40):
    """The outputs of a network with any kinds of layer, any of which may be cloned."""
    grown = [Layer.input(int(random.integers(1, widest)))]
    for _ in range(layers):
        source = grown[-1 if random.random() < 0.7 else random.integers(len(grown))]
        kind = random.choice([*KINDS, "prelu", "affine", *["dense"] * 6])
        if kind == "dense":
            grown.append(random_dense(random, source, int(random.integers(1, widest)), gain=2))
        elif kind in ("prelu", "affine"):
            grown.append(getattr(source, kind)(*random.normal(size=(1 + (kind == "affine"), source.width))))
        else:
            grown.append(source.activation(str(kind)))
    read = {layer.source for layer in grown}
    return [layer for layer in grown if layer not in read or random.random() < 0.1]


def as_list(prediction):
    return prediction if isinstance(prediction, list) else [prediction]
