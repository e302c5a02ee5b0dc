"""Patterns from real networks in which a copy may be cheaper than accesses through a map."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from cpu import DATA
from numpy.typing import NDArray
from onnx import helper, numpy_helper


class Graph:
    """Builds a model from seeded values. Tensors go by their names."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.inputs: dict[str, NDArray[Any]] = {}

    def feed(self, array: NDArray[Any]) -> str:
        name = f"input{len(self.inputs)}"
        self.inputs[name] = array
        return name

    def input(self, *shape: int) -> str:
        return self.feed(self.random.standard_normal(shape, np.float32))

    def constant(self, array: Any) -> str:
        self.weights.append(numpy_helper.from_array(np.asarray(array), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *shape: int, fan_in: int = 1) -> str:
        return self.constant(self.random.standard_normal(shape, np.float32) * fan_in**-0.5)

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def reshape(self, x: str, *shape: int) -> str:
        return self.add("Reshape", x, self.constant(shape))

    def transpose(self, x: str, *order: int) -> str:
        return self.add("Transpose", x, perm=order)

    def slice(self, x: str, starts: list[int], axes: list[int], step: int) -> str:
        ends, steps = [2**31] * len(axes), [step] * len(axes)
        return self.add("Slice", x, *map(self.constant, (starts, ends, axes, steps)))

    def linear(self, x: str, features: int, results: int) -> str:
        return self.add("MatMul", x, self.weight(features, results, fan_in=features))

    def norm(self, x: str, features: int) -> str:
        return self.add("LayerNormalization", x, self.weight(features), self.weight(features))

    def conv(
        self, x: str, channels: int, results: int, size: int, group: int = 1, pad: bool = True
    ) -> str:
        shape = (results, channels // group, size, size)
        weight = self.weight(*shape, fan_in=shape[1] * size * size)
        return self.add("Conv", x, weight, group=group, pads=[size // 2 * pad] * 4)

    def make_model(self, outputs: list[str], name: str = "main") -> onnx.ModelProto:
        inputs = [
            helper.make_tensor_value_info(each, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for each, x in self.inputs.items()
        ]
        results = [helper.make_empty_tensor_value_info(each) for each in outputs]
        graph = helper.make_graph(self.nodes, name, inputs, results, self.weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
        return onnx.shape_inference.infer_shapes(model)

    def save(self, outputs: list[str], folder: Path) -> None:
        """As a workload, with ONNX Runtime's outputs."""
        contents = self.make_model(outputs, folder.name).SerializeToString()
        path = folder / "model.onnx"
        if path.exists() and path.read_bytes() == contents:
            return
        (folder / DATA).mkdir(parents=True, exist_ok=True)
        expected = onnxruntime.InferenceSession(contents).run(None, self.inputs)
        for stem, arrays in (("input", self.inputs.values()), ("output", expected)):
            for index, array in enumerate(arrays):
                tensor = numpy_helper.from_array(array)
                onnx.save_tensor(tensor, folder / DATA / f"{stem}_{index}.pb")
        path.write_bytes(contents)


def convnext_block(g: Graph) -> list[str]:
    """A depthwise convolution, then a norm and an MLP with the channels last."""
    x = g.input(1, 96, 56, 56)
    y = g.norm(g.transpose(g.conv(x, 96, 96, 7, group=96), 0, 2, 3, 1), 96)
    y = g.linear(g.add("Gelu", g.linear(y, 96, 384)), 384, 96)
    return [g.add("Add", x, g.transpose(y, 0, 3, 1, 2))]


def channel_norm(g: Graph) -> list[str]:
    """SegFormer and PVT turn a feature map into tokens, and normalise them."""
    tokens = g.transpose(g.reshape(g.input(1, 64, 128, 128), 1, 64, -1), 0, 2, 1)
    return [g.norm(tokens, 64)]


def segmentation_head(g: Graph) -> list[str]:
    """A softmax over the classes of each pixel, with the channels last."""
    return [g.add("Softmax", g.transpose(g.input(1, 150, 64, 64), 0, 2, 3, 1))]


def sub_pixel_convolution(g: Graph) -> list[str]:
    """The last layer of ESPCN."""
    return [
        g.add("DepthToSpace", g.conv(g.input(1, 32, 128, 128), 32, 12, 3), blocksize=2, mode="CRD")
    ]


def patch_expanding(g: Graph) -> list[str]:
    """A pointwise convolution and a pixel shuffle, as in the decoders of NAFNet."""
    return [
        g.add("DepthToSpace", g.conv(g.input(1, 64, 64, 64), 64, 128, 1), blocksize=2, mode="CRD")
    ]


def downsample(g: Graph) -> list[str]:
    """Restormer halves the resolution with a convolution and a pixel unshuffle."""
    y = g.reshape(g.conv(g.input(1, 48, 128, 128), 48, 24, 3), 1, 24, 64, 2, 64, 2)
    return [g.reshape(g.transpose(y, 0, 1, 3, 5, 2, 4), 1, 96, 64, 64)]


def detection_head(g: Graph) -> list[str]:
    """YOLOv5 puts the predictions of each anchor last."""
    y = g.reshape(g.conv(g.input(1, 64, 80, 80), 64, 255, 1), 1, 3, 85, 80, 80)
    return [g.transpose(y, 0, 1, 3, 4, 2)]


def ssd_head(g: Graph) -> list[str]:
    """SSD puts the channels last."""
    return [g.transpose(g.conv(g.input(1, 64, 40, 40), 64, 126, 3), 0, 2, 3, 1)]


def depthwise_to_tokens(g: Graph) -> list[str]:
    """The position encoding of CPVT."""
    x = g.reshape(g.transpose(g.input(1, 3136, 128), 0, 2, 1), 1, 128, 56, 56)
    return [g.transpose(g.reshape(g.conv(x, 128, 128, 3, group=128), 1, 128, -1), 0, 2, 1)]


def mix_ffn(g: Graph) -> list[str]:
    """SegFormer's MLP has a depthwise convolution between its two layers."""
    x = g.reshape(g.transpose(g.linear(g.input(1, 4096, 64), 64, 256), 0, 2, 1), 1, 256, 64, 64)
    y = g.transpose(g.reshape(g.conv(x, 256, 256, 3, group=256), 1, 256, -1), 0, 2, 1)
    return [g.linear(g.add("Gelu", y), 256, 64)]


def focus(g: Graph) -> list[str]:
    """The first layer of YOLOv5."""
    x = g.input(1, 3, 320, 320)
    parts = [g.slice(x, [i, j], [2, 3], 2) for j in (0, 1) for i in (0, 1)]
    return [g.conv(g.add("Concat", *parts, axis=1), 12, 32, 3)]


def permuted_projections(g: Graph) -> list[str]:
    """GPTQ's activation order permutes the features before the Q, K and V projections."""
    x = g.add("Gather", g.input(256, 512), g.constant(g.random.permutation(512)), axis=1)
    return [g.linear(x, 512, size) for size in (512, 128, 128)]


def channels_last_image(g: Graph) -> list[str]:
    """A channels-last map feeds the branches of an Inception block."""
    x = g.transpose(g.input(1, 28, 28, 192), 0, 3, 1, 2)
    pooled = g.add("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4)
    return [
        g.conv(x, 192, 64, 1),
        g.conv(x, 192, 96, 1),
        g.conv(x, 192, 16, 1),
        g.conv(pooled, 192, 32, 1),
    ]


def channels_last_conv(g: Graph) -> list[str]:
    """A model from TensorFlow transposes its input for a convolution."""
    return [g.conv(g.transpose(g.input(1, 56, 56, 64), 0, 3, 1, 2), 64, 32, 3)]


def reflection_padding(g: Graph) -> list[str]:
    """Style transfer networks mirror the edges of an image."""
    x = g.add("Pad", g.input(1, 32, 64, 64), g.constant([0, 0, 1, 1] * 2), mode="reflect")
    return [g.conv(x, 32, 32, 3, pad=False)]


def token_mixing(g: Graph) -> list[str]:
    """MLP-Mixer applies an MLP across the tokens."""
    x = g.input(1, 196, 512)
    y = g.linear(g.add("Gelu", g.linear(g.transpose(g.norm(x, 512), 0, 2, 1), 196, 256)), 256, 196)
    return [g.add("Add", x, g.transpose(y, 0, 2, 1))]


def norm_to_image(g: Graph) -> list[str]:
    """The end of a stage of SegFormer."""
    return [g.transpose(g.norm(g.input(1, 4096, 128), 128), 0, 2, 1)]


def conformer_convolution(g: Graph) -> list[str]:
    """A Conformer convolves each feature along time."""
    x = g.transpose(g.input(1, 500, 256), 0, 2, 1)
    y = g.add("Conv", x, g.weight(256, 1, 31, fan_in=31), group=256, pads=[15, 15])
    return [g.transpose(y, 0, 2, 1)]


def patch_embedding(g: Graph) -> list[str]:
    """A ViT cuts patches with the channels last, and normalises them."""
    x = g.reshape(g.input(1, 3, 224, 224), 1, 3, 14, 16, 14, 16)
    x = g.reshape(g.transpose(x, 0, 2, 4, 3, 5, 1), 1, 196, 768)
    return [g.linear(g.norm(x, 768), 768, 192)]


def upsampled_convolution(g: Graph) -> list[str]:
    """The decoder of a diffusion U-Net doubles a map before a convolution."""
    scales = g.constant(np.array([1, 1, 2, 2], np.float32))
    x = g.add(
        "Resize",
        g.input(1, 32, 64, 64),
        "",
        scales,
        mode="nearest",
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )
    return [g.conv(x, 32, 16, 3)]


GRAPHS: list[Callable[[Graph], list[str]]] = [
    convnext_block,
    channel_norm,
    segmentation_head,
    sub_pixel_convolution,
    patch_expanding,
    downsample,
    detection_head,
    ssd_head,
    depthwise_to_tokens,
    mix_ffn,
    focus,
    permuted_projections,
    channels_last_image,
    channels_last_conv,
    reflection_padding,
    token_mixing,
    norm_to_image,
    conformer_convolution,
    patch_embedding,
    upsampled_convolution,
]


def write_natural_graphs(parent: Path) -> list[Path]:
    """Returns a workload's folder for each graph."""
    for make in GRAPHS:
        graph = Graph()
        graph.save(make(graph), parent / make.__name__)
    return [parent / make.__name__ for make in GRAPHS]
