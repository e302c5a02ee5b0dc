"""Compares the choice of vertical fusions with exhaustive search, and with taking them in order.

The exhaustive search groups a copy of the graph for each legal set of fusions, and selects its
views. Costs are the cost model's estimates for the final plan.
"""

import argparse
import random
import re
import subprocess
import tempfile
from pathlib import Path

import onnx
from cpu import BUILD
from natural_graphs import Graph
from reduced_models import conv, dense
from selection import HEADING, describe


def activate(g: Graph, x: str, choices: random.Random) -> str:
    if choices.random() < 0.3:
        return g.add("Mul", x, g.add("Sigmoid", x))
    return g.add("Relu", x) if choices.random() < 0.7 else x


def make_image_layers(g: Graph, choices: random.Random) -> list[str]:
    """Pointwise and depthwise convolutions in turn, with the movement of mobile networks."""
    channels, side = choices.choice((16, 32)), choices.choice((14, 28, 56, 112))
    x, outputs = g.input(1, channels, side, side), []
    for layer in range(choices.randint(3, 6)):
        if layer % 2:
            stride = 2 if side % 8 == 0 and choices.random() < 0.3 else 1
            x = conv(g, x, channels, channels, choices.choice((3, 5)), stride, channels)
            side //= stride
        else:
            results = choices.choice((16, 32, 64, 96))
            x, channels = conv(g, x, channels, results), results
        if choices.random() < 0.1:
            outputs.append(x)
        x = activate(g, x, choices)
        match choices.randrange(10):
            case 0:
                x = g.transpose(g.reshape(x, 1, 2, channels // 2, side, side), 0, 2, 1, 3, 4)
                x = g.reshape(x, 1, channels, side, side)
            case 1:
                x = g.add("Concat", x, g.input(1, 16, side, side), axis=1)
                channels += 16
            case 2:
                x = g.transpose(g.norm(g.transpose(x, 0, 2, 3, 1), channels), 0, 3, 1, 2)
    return list(dict.fromkeys([*outputs, x]))


def make_token_layers(g: Graph, choices: random.Random) -> list[str]:
    """Matmuls with activations, residuals, norms and softmaxes."""
    rows, width = choices.choice((256, 1024, 4096, 16384)), choices.choice((32, 64, 96))
    x, outputs = g.input(rows, width), []
    if choices.random() < 0.3:
        x = g.transpose(g.input(width, rows), 1, 0)
    for _ in range(choices.randint(2, 5)):
        results = choices.choice((32, 64, 96, 128))
        x, width = dense(g, x, width, results), results
        if choices.random() < 0.3:
            x = g.add("Add", x, g.input(rows, width))
        if choices.random() < 0.15:
            outputs.append(x)
        x = activate(g, x, choices)
        match choices.randrange(6):
            case 0 | 1:
                x = g.norm(x, width)
            case 2:
                x = g.add("Softmax", x)
            case 3:
                x = g.reshape(g.transpose(g.reshape(x, 16, rows // 16, width), 1, 0, 2), -1, width)
    return list(dict.fromkeys([*outputs, x]))


def make_module(seed: int) -> str:
    g, choices = Graph(), random.Random(seed)
    model = g.make_model((make_image_layers, make_token_layers)[seed % 2](g, choices))
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.onnx")
        onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=128)
        return subprocess.check_output(
            [BUILD / "bin/vtc-translate", "--import-onnx", path], text=True
        )


def plan(modules: list[str], target: str, search: str) -> list[float]:
    passes = ["--vtc-prepare", f"--vtc-choose-fusions=target={target} search={search}"]
    passes += ["--vtc-nest-products", "--vtc-group=small-products", "--vtc-find-opportunities"]
    passes += [f"--vtc-select-opportunities=target={target}"]
    command: list[str | Path] = [BUILD / "bin/vtc-opt", "--split-input-file", *passes]
    planned = subprocess.check_output(command, input="// -----\n".join(modules), text=True)
    return [float(us) for us in re.findall(r"estimated_us = (\S+) ", planned)]


def compare(modules: list[str], target: str) -> dict[str, list[float]]:
    """For each search, its costs over those of exhaustive search."""
    best = plan(modules, target, "exhaustive")
    return {
        search: [x / y for x, y in zip(plan(modules, target, search), best, strict=True)]
        for search in ("default", "greedy")
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", type=int, default=300)
    modules = [make_module(seed) for seed in range(parser.parse_args().graphs)]
    print(HEADING)
    for target in ("sm_80", "sm_90"):
        for search, ratios in compare(modules, target).items():
            print(describe(target, search, ratios), flush=True)


if __name__ == "__main__":
    main()
