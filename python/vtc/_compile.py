"""`vtc.compile`."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import MappingProxyType
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _runtime
from ._arrays import Array
from ._cache import Cache, Compiled
from ._errors import CompileWarning
from ._explain import explain
from ._files import StrPath
from ._model import Model
from ._source import ModelLike, Source
from ._tuning import TuningRecord

Target: TypeAlias = Literal["cpu", "sm_80", "sm_90"]
Virtualize: TypeAlias = Literal["auto", "off", "all"]
Fusion: TypeAlias = Literal["basic", "global", "persistent"]
Objective: TypeAlias = Literal["latency", "memory"]
Precision: TypeAlias = Literal["tf32", "exact"]

_NONE: Mapping[Any, Any] = MappingProxyType({})
# A model that has no file is kept for `Model.explain` up to this size, since it holds its weights.
_MAX_KEPT_BYTES = 64 << 20


def compile(
    model: ModelLike,
    *,
    target: Target | None = None,
    cpu: str | None = None,
    virtualize: Virtualize = "auto",
    fusion: Fusion = "global",
    donate: Mapping[str, str] | Mapping[int, int] = _NONE,
    dims: Mapping[str, int] = _NONE,
    max_dims: Mapping[str, int] = _NONE,
    constants: Mapping[str, ArrayLike] = _NONE,
    output_tensors: Sequence[str] = (),
    precision: Precision = "tf32",
    objective: Objective = "latency",
    memory_limit: int | str | None = None,
    prove: bool = False,
    reassociate: bool = False,
    dependent_launch: bool = True,
    tuning: StrPath | None = None,
    threads: int = 0,
    simulate: bool = False,
    weights: Mapping[str, Array] = _NONE,
    cache: bool = True,
) -> Model:
    """Compiles a model and loads it.

    Args:
        model: The path of an `.onnx` or `.mlir` file, an ONNX model's bytes, or a `ModelProto`.
        target: By default the GPU that is present, else the CPU.
        cpu: The processor to generate code for, such as "x86-64-v3"; by default this one.
        virtualize: Which data movement to remove: what pays, none, or all that can go.
        fusion: How far to fuse: within kernels, across them, or also across the barriers of a GPU.
        donate: For inputs, the outputs that overwrite them: by name, by position, or as two
            patterns with one `*` each.
        dims: Values for symbolic dimensions.
        max_dims: Bounds on those that stay symbolic. With `donate`, caches then grow in place.
        constants: Values for inputs, which leave the signature and are compiled in.
        output_tensors: Tensors of the graph that replace its outputs.
        precision: "exact" rules out tf32 on a GPU, and Winograd convolutions on the CPU.
        objective: Whether the plan minimises time or the memory of intermediates.
        memory_limit: A bound on that memory, in bytes or as text such as "1.5GiB".
        prove: Whether to check every virtual tensor with isl.
        reassociate: Whether lifting loops may reorder floating-point sums.
        dependent_launch: Whether a kernel for sm_90 may start while the one before it ends.
        tuning: The path of a record that `vtc tune` wrote.
        threads: CPU threads of each run; 0 for all cores.
        simulate: Whether to run a GPU target, by default sm_80, in the simulator.
        weights: Arrays for inputs of static shape, which leave the signature but are not
            compiled in. See `Model.set_weights`.
        cache: Whether to use the cache on disk.

    Raises:
        CompileError: The model or an option was refused.
    """
    if isinstance(output_tensors, str):
        output_tensors = [output_tensors]
    options = [
        *choose_target(target or ("cpu" if cpu else None), simulate),
        *([f"--cpu={cpu}"] if cpu else []),
        f"--virtualize={virtualize}",
        f"--fusion={fusion}",
        f"--precision={precision}",
        f"--objective={objective}",
        *([] if memory_limit is None else [f"--memory-limit={memory_limit}"]),
        *(["--prove"] if prove else []),
        *(["--reassociate"] if reassociate else []),
        *([] if dependent_launch else ["--no-dependent-launch"]),
        *(["--simulate"] if simulate and tuning is not None else []),
        *([f"--threads={threads}"] if threads else []),
        *(f"--donate={source}={result}" for source, result in donate.items()),
        *(f"--max-dim={name}={bound}" for name, bound in sorted(max_dims.items())),
        *(f"--output-tensor={name}" for name in output_tensors),
        *(f"--weight-input={name}" for name in sorted(weights)),
        *specialize(dims, constants),
    ]
    source = Source(model, None if tuning is None else TuningRecord(tuning))
    artifact = build(source, options, cache)
    is_kept = isinstance(source.content, Path) or len(source.content) <= _MAX_KEPT_BYTES
    explainer = partial(explain, source, options) if is_kept else None
    return Model(artifact, source.files, weights, threads, simulate, explainer)


def choose_target(target: str | None, simulate: bool) -> list[str]:
    """Options that say all that the compiler would otherwise learn from the machine's card."""
    if target or simulate:
        return [f"--target={target or 'sm_80'}"]
    capability, shared_bytes = _runtime.describe_gpu("") or (0, 0)
    if capability < 80:
        return ["--target=cpu"]
    return [f"--target=sm_{90 if capability == 90 else 80}", f"--shared-memory={shared_bytes}"]


def specialize(dims: Mapping[str, int], constants: Mapping[str, ArrayLike]) -> Iterable[str]:
    for name, extent in sorted(dims.items()):
        yield f"--dim={name}={extent}"
    for name in sorted(constants):
        # One number stands for all elements, however few.
        elements = np.ravel(constants[name]).tolist() or [0]
        yield f"--const={name}={','.join(map(str, elements))}"


def build(source: Source, options: Sequence[str], use_cache: bool) -> _runtime.Artifact:
    write = partial(source.compile, options)
    if cache := use_cache and Cache.open():
        tuning = source.tuning and source.tuning.identify()
        compiled = cache.get([source.identify(), options, tuning], write)
    else:
        with TemporaryDirectory(prefix="vtc-") as folder:
            path = Path(folder, "model.vtc")
            messages = write(path)
            compiled = Compiled(_runtime.Artifact.open(path, ""), messages)
    source.files.check_unchanged()
    if compiled.warnings:
        warnings.warn(compiled.warnings, CompileWarning, stacklevel=3)
    return compiled.artifact
