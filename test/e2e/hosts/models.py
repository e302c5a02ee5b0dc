"""Models that between them use every CPU schedule, with sizes that leave partial tiles."""

import numpy as np
import onnx
from harness import bfloat16, make_model, node, normal, reference, save_tensors


def products(draw):
    nodes = [
        node("MatMul", "a w", "packed"),
        node("Transpose", "b", "turned"),
        node("MatMul", "a turned", "staged"),
        node("MatMul", "row w", "streamed"),
        node("Gemm", "row b", "dots", transB=1),
        node("Gather", "a rows", "picked"),
        node("Concat", "picked b", "joined", axis=0),
        node("MatMul", "joined w", "through_views"),
        node("MatMul", "tall turned", "claimed"),
    ]
    inputs = {"a": draw(37, 150), "b": draw(53, 150), "row": draw(1, 150)}
    inputs["tall"] = draw(1200, 150)
    inputs["rows"] = np.array([36, 0, -2, 7, 7])
    outputs = ["packed", "staged", "streamed", "dots", "through_views", "claimed"]
    return nodes, inputs, outputs, {"w": draw(150, 83)}


def convolutions(draw):
    same = {"pads": [1, 1, 1, 1]}
    nodes = [
        node("Conv", "x dense", "padded", **same),
        node("Conv", "x dense", "strided", strides=[2, 2]),
        node("Conv", "x single", "depthwise", group=18, **same),
        node("Conv", "x third", "grouped", group=3),
        node("MaxPool", "x", "pooled", kernel_shape=[3, 3], strides=[2, 2]),
        node("Conv", "large wide", "winograd", **same),
    ]
    weights = {"dense": draw(35, 18, 3, 3), "single": draw(18, 1, 3, 3), "third": draw(9, 6, 1, 1)}
    inputs = {"x": draw(1, 18, 13, 19), "large": draw(1, 33, 22, 38)}
    return nodes, inputs, [each.name for each in nodes], weights | {"wide": draw(40, 33, 3, 3)}


def attention(draw):
    nodes = [node("Transpose", "k", "keys", perm=[0, 2, 1])]
    for query in ("prompt", "token"):
        nodes += [
            node("MatMul", f"{query} keys", f"{query}_scores"),
            node("Softmax", f"{query}_scores", f"{query}_weights"),
            node("MatMul", f"{query}_weights v", f"{query}_out"),
        ]
    inputs = {"prompt": draw(2, 21, 24), "token": draw(2, 1, 24), "k": draw(2, 45, 24)}
    return nodes, inputs | {"v": draw(2, 45, 20)}, ["prompt_out", "token_out"], {}


def rows(draw):
    nodes = [node(name, "x", name.lower()) for name in ("Erf", "Exp", "Sigmoid", "Sin", "Tanh")]
    nodes += [
        node("Transpose", "x", "turned"),
        node("Softmax", "x", "softmax"),
        node("LayerNormalization", "x scale", "normed"),
        node("ReduceMax", "x axis", "largest"),
        node("Mod", "x three", "remainder", fmod=1),
    ]
    weights = {"scale": draw(71), "axis": np.array([0]), "three": np.full(1, 3, draw(1).dtype)}
    return nodes, {"x": draw(37, 71)}, [each.name for each in nodes], weights


BUILDERS = (products, convolutions, attention, rows)
TYPES = (np.float32, np.float16, bfloat16)


def write(builder, dtype, parent):
    """Writes a model with its data, and returns their folder. Expected values come from f32."""
    nodes, inputs, outputs, weights = builder(lambda *shape: normal(*shape, dtype=dtype, scale=0.5))

    def widen(tensors):
        return {key: x.astype(np.float32) if x.dtype == dtype else x for key, x in tensors.items()}

    expected = reference(make_model(nodes, widen(inputs), outputs, widen(weights)), widen(inputs))
    folder = parent / f"{builder.__name__}_{np.dtype(dtype).name}"
    save_tensors(inputs, folder / "test_data_set_0")
    save_tensors([y.astype(dtype) for y in expected], folder / "test_data_set_0", "output")
    onnx.save(make_model(nodes, inputs, outputs, weights, opset=22), folder / "model.onnx")
    return folder
