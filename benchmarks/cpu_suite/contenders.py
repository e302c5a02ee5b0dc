"""VTC and its peers, each in a process of its own that runs only when it is its turn."""

import importlib.util
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
import zlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .tools import BUILD, Failure, bench, call
from .workloads import TOLERANCE, Workload

MODES = ("auto", "off")
PEERS = ("onnxruntime", "openvino", "torch")
PATIENCE_SECONDS = 300


@dataclass(frozen=True)
class Settings:
    threads: int
    # Where artifacts and generated workloads are kept.
    store: Path
    # The folder of workloads.json and torch_peers.py.
    definitions: Path
    # Whether PyTorch goes without torch.compile.
    eager: bool


class Contender(ABC):
    def __init__(self, name: str, workload: Workload, settings: Settings) -> None:
        self.name, self.workload, self.settings = name, workload, settings

    @abstractmethod
    def prepare(self) -> dict[str, Any]:
        """Compiles, and checks the outputs: the time of a wrong answer is worth nothing."""

    @abstractmethod
    def measure(self, seconds: float) -> Any:
        """Times one round. The result has `median_ms` and `peak_resident_bytes`."""

    def close(self) -> None:  # noqa: B027
        pass


class VTC(Contender):
    @property
    def artifact(self) -> Path:
        folder = self.workload.folder
        stem = f"{folder.name}.{zlib.crc32(bytes(folder)):x}.{self.name}.{self.settings.threads}"
        return self.settings.store / f"{stem}.vtc"

    @property
    def run_options(self) -> list[str | Path]:
        return [f"--threads={self.settings.threads}", "--inputs", self.workload.data]

    def prepare(self) -> dict[str, Any]:
        model, notes = self.workload.folder / "model.onnx", self.artifact.with_suffix(".notes")
        changed = max(source.stat().st_mtime for source in (model, BUILD / "bin/vtc"))
        if not notes.exists() or notes.stat().st_mtime < changed:
            options = ["--target=cpu", f"--virtualize={self.name}", "--weights=external"]
            options += [f"--threads={self.settings.threads}", *self.workload.compiler_options]
            start = time.perf_counter()
            call("vtc", "compile", model, "-o", self.artifact, *options)
            notes.write_text(json.dumps({"compile_s": round(time.perf_counter() - start, 2)}))
        call("vtc-run", self.artifact, *self.run_options, "--expect", self.workload.data)
        return dict(json.loads(notes.read_text()))

    def measure(self, seconds: float) -> Any:
        return bench(self.artifact, *self.run_options, f"--seconds={seconds}")

    def take_turns_with_limits(self, seconds: float) -> Any:
        options = [f"--seconds={seconds}", "--limits"]
        return bench(self.artifact, *self.run_options, *options)["turns"]


class Peer(Contender):
    process: subprocess.Popen[str] | None = None

    def start(self, scratch: Path) -> None:
        inputs, outputs = (self.workload.load(stem) for stem in ("input", "output"))
        for index, array in enumerate(inputs.values()):
            array.tofile(scratch / f"input_{index}")
        job = {
            "peer": self.name,
            "model": str(self.workload.folder / "model.onnx"),
            "inputs": {name: (x.shape, x.dtype.str) for name, x in inputs.items()},
            "outputs": {name: (y.shape, y.dtype.str) for name, y in outputs.items()},
            "donations": self.workload.donations,
            "threads": self.settings.threads,
            "definitions": str(self.settings.definitions),
            "eager": self.settings.eager,
            "scratch": str(scratch),
        }
        self.log = self.settings.store / f"{self.workload.name}.{self.name}.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("peer.py"), json.dumps(job)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                # NumPy's own threads have nothing to do, and PyTorch needs no pool of compilers.
                env=os.environ
                | {"OPENBLAS_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1"},
            )

    def read_answer(self) -> Any:
        """Then stops the process, whose idle threads would spin."""
        assert self.process and self.process.stdout
        if not select.select([self.process.stdout], [], [], PATIENCE_SECONDS)[0]:
            self.process.kill()
            raise Failure(f"gave no answer in {PATIENCE_SECONDS} s")
        line = self.process.stdout.readline()
        if not line:
            last = self.log.read_text().strip().rpartition("\n")[2]
            raise Failure(f"ended with status {self.process.wait()}: {last}")
        self.process.send_signal(signal.SIGSTOP)
        return json.loads(line)

    def prepare(self) -> dict[str, Any]:
        if not importlib.util.find_spec(self.name):
            raise Failure("not installed")
        with tempfile.TemporaryDirectory() as scratch:
            self.start(Path(scratch))
            notes = dict(self.read_answer())
            indices = range(len(self.workload.graph.output))
            errors = {
                variant: self.workload.measure_error(
                    [np.load(Path(scratch, f"{variant}_{index}.npy")) for index in indices]
                )
                for variant in notes.pop("variants")
            }
        self.variants = [variant for variant, error in errors.items() if error <= TOLERANCE]
        if not self.variants:
            raise Failure(f"its outputs differ by {min(errors.values()):.2g}")
        return notes

    def time_variant(self, variant: str, seconds: float) -> Any:
        assert self.process
        self.process.send_signal(signal.SIGCONT)
        print(json.dumps([variant, seconds]), file=self.process.stdin, flush=True)
        return self.read_answer() | {"variant": variant}

    def measure(self, seconds: float) -> Any:
        """The fastest variant. One that is far behind is not tried again."""
        rounds = [self.time_variant(variant, seconds) for variant in self.variants]
        best = min(rounds, key=lambda each: each["median_ms"])
        self.variants = [x["variant"] for x in rounds if x["median_ms"] <= 1.25 * best["median_ms"]]
        return best

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process.communicate()


def enter(names: list[str], workload: Workload, settings: Settings) -> list[Contender]:
    """Only the workloads of the group `paper` exist as PyTorch functions."""
    return [
        (VTC if name in MODES else Peer)(name, workload, settings)
        for name in names
        if name != "torch" or workload.group == "paper"
    ]
