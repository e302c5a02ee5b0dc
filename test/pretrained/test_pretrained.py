"""Pretrained models against their sources. Each is compiled once, and run at several sizes."""

import json
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest
import torch
from exports import cached, in_f16, with_model_builder, with_optimum, with_torch
from generate import Decoder
from harness import (
    ROOT,
    SHARED,
    assert_close,
    load_tensors,
    needs_shared,
    normal,
    tool,
    vtc,
)
from huggingface_hub import hf_hub_download
from transformers import (
    AutoFeatureExtractor,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForImageClassification,
    AutoModelForObjectDetection,
    AutoTokenizer,
)

from vtc import load

# Bounds on max|got - want| / max|want|: the defaults of `vtc run`.
F32_TOLERANCE = 1e-4
F16_TOLERANCE = 1e-2

GPT2, SMOLLM2 = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
DECODERS = {"gpt2": GPT2, "smollm2": SMOLLM2, "smollm2_genai": SMOLLM2}
DECODER_TASK = "text-generation-with-past"
GROWING_CACHES = ["--donate=past_key_values.*=present.*", "--max-dim=past_sequence_length=128"]
PROMPTS = ["The history of the printing press begins in", "Once"]


class Artifact:
    """A model compiled for the CPU. `record` takes the name and value of each measurement."""

    def __init__(self, model, flags, folder, record):
        self.path, self.folder, self.record = folder / "model.vtc", folder, record
        report = folder / "report.json"
        flags = ["--target=cpu", "--weights=external", "--report", report, *flags]
        start = time.perf_counter()
        vtc("compile", model, "-o", self.path, *flags)
        record("compile_s", time.perf_counter() - start)
        self.kernels = json.loads(report.read_text())["kernels"]

    def run(self, inputs):
        np.savez(self.folder / "inputs.npz", **inputs)
        report = self.folder / "run.json"
        flags = ["--inputs", self.folder / "inputs.npz", "--outputs", self.folder]
        tool("vtc-run", self.path, "--sanitize", "--report", report, *flags)
        count = len(json.loads(report.read_text())["outputs"])
        return [np.load(self.folder / f"output_{index}.npy") for index in range(count)]

    def check(self, inputs, expected, tolerance=F32_TOLERANCE):
        self.compare(self.run(inputs), expected, tolerance)

    def compare(self, outputs, expected, tolerance):
        pairs = list(zip(outputs, map(np.asarray, expected), strict=True))
        self.record("error", max(abs(got - want).max() / abs(want).max() for got, want in pairs))
        for got, want in pairs:
            assert_close(got, want, tolerance)


@pytest.fixture
def compiled(tmp_path, record_property):
    return lambda model, *flags: Artifact(model, flags, tmp_path, record_property)


def pretrained(kind, repository):
    return kind.from_pretrained(repository, dtype=torch.float32).requires_grad_(False)


def pixels(batch, height=224, width=224):
    return torch.from_numpy(normal(batch, 3, height, width))


def test_minilm_as_published(compiled):
    repository = "sentence-transformers/all-MiniLM-L6-v2"
    source, tokenizer = pretrained(AutoModel, repository), AutoTokenizer.from_pretrained(repository)
    artifact = compiled(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    for texts in ["A cat sleeps."], ["Hello", "Views move no data. " * 7, "A shorter sentence."]:
        inputs = tokenizer(texts, padding=True, return_tensors="pt")
        artifact.check(inputs, [source(**inputs).last_hidden_state])


@pytest.mark.parametrize(
    ("name", "repository"),
    [("resnet", "microsoft/resnet-50"), ("vit", "google/vit-base-patch16-224")],
    ids=["resnet", "vit"],
)
def test_image_classifier(compiled, name, repository):
    source = pretrained(AutoModelForImageClassification, repository)
    artifact = compiled(with_torch(name, source, pixels(2)))
    for images in pixels(1), pixels(3):
        artifact.check({"pixel_values": images}, [source(images).logits])


@pytest.mark.parametrize(
    ("flags", "shapes"),
    [
        ([], [(1, 320, 416), (2, 250, 197)]),
        (["--dim=height=320", "--dim=width=416"], [(1, 320, 416), (2, 320, 416)]),
    ],
    ids=["any_size", "one_size"],
)
def test_detr(compiled, flags, shapes):
    repository = "facebook/detr-resnet-50"
    source = pretrained(AutoModelForObjectDetection, repository)
    artifact = compiled(with_optimum("detr", repository, "object-detection"), *flags)
    for shape in shapes:
        want = source(pixels(*shape))
        artifact.check({"pixel_values": pixels(*shape)}, [want.logits, want.pred_boxes])


def test_whisper_encoder(compiled):
    repository = "openai/whisper-tiny"
    source = pretrained(AutoModel, repository).encoder
    extractor = AutoFeatureExtractor.from_pretrained(repository)
    task = "automatic-speech-recognition"
    artifact = compiled(with_optimum("whisper", repository, task, "encoder_model.onnx"))
    for batch in 1, 2:
        sounds = list(normal(batch, 5 * 16000, scale=0.1))
        inputs = extractor(sounds, sampling_rate=16000, return_tensors="pt")
        artifact.check(inputs, [source(**inputs).last_hidden_state])


def export_decoder(name):
    if name.endswith("_genai"):
        return with_model_builder(name, DECODERS[name])
    return with_optimum(name, DECODERS[name], DECODER_TASK)


def greedy(source, prompt, count):
    """PyTorch's tokens, which go on past an end of text, and the logits that chose them."""
    result = source.generate(
        torch.tensor([prompt]),
        attention_mask=torch.ones(1, len(prompt)),
        max_new_tokens=count,
        do_sample=False,
        eos_token_id=None,
        output_logits=True,
        return_dict_in_generate=True,
    )
    return result.sequences[0, len(prompt) :].tolist(), torch.cat(result.logits)


def forced_logits(decoder, prompt, tokens):
    """The logits before each of the tokens, whichever ones the decoder would choose itself."""
    decoder.state.reset()
    return np.stack([decoder.feed(step) for step in [prompt, *([token] for token in tokens[:-1])]])


def copied_caches(model, artifact):
    """The nodes that make a `present` output, and that some kernel carries out as a copy."""
    nodes = onnx.load(model, load_external_data=False).graph.node
    appends = {node.name for node in nodes if any("present." in name for name in node.output)}
    # GroupQueryAttention also looks up one position for each sequence, which may be kept.
    kernels = [kernel for kernel in artifact.kernels if kernel["estimated_bytes"] > 64]
    return appends & {name for kernel in kernels for name in kernel.get("copies", [])}


@pytest.mark.parametrize("name", DECODERS)
def test_decoding_copies_no_cache(compiled, name):
    model = export_decoder(name)
    assert copied_caches(model, compiled(model)), "without donation, the report must show copies"
    artifact = compiled(model, *GROWING_CACHES)
    assert not copied_caches(model, artifact)
    # The planner may keep the tokens' rows of the embedding, and nothing after them.
    assert "copy" not in [kernel["kind"] for kernel in artifact.kernels[1:]]


@pytest.mark.parametrize("name", DECODERS)
def test_greedy_tokens(compiled, record_property, name):
    source = pretrained(AutoModelForCausalLM, DECODERS[name])
    tokenizer = AutoTokenizer.from_pretrained(DECODERS[name])
    model = export_decoder(name)
    artifact = compiled(model, *GROWING_CACHES)

    decoder = Decoder(load(artifact.path))
    for prompt in map(tokenizer.encode, PROMPTS):
        tokens, logits = greedy(source, prompt, 64)
        assert list(decoder.generate(prompt, 64)) == tokens
        artifact.compare([forced_logits(decoder, prompt, tokens)], [logits], F32_TOLERANCE)

    command = [sys.executable, ROOT / "examples/generate.py", model]
    printed = subprocess.check_output([*command, model.with_name("tokenizer.json"), PROMPTS[-1]])
    text, timing = printed.decode().rstrip().rsplit("\n", 1)
    assert text == tokenizer.decode(prompt + tokens, skip_special_tokens=True)
    record_property("ms_per_token", float(timing.split()[0]))


def test_f16_decoder_with_f16_caches(compiled):
    repository = SMOLLM2
    model = with_optimum("smollm2_f16", repository, DECODER_TASK, dtype="fp16")
    artifact = compiled(model, *GROWING_CACHES)
    assert not copied_caches(model, artifact)
    prompt = AutoTokenizer.from_pretrained(repository).encode(PROMPTS[0])
    tokens, logits = greedy(pretrained(AutoModelForCausalLM, repository), prompt, 64)
    decoder = Decoder(load(artifact.path))
    artifact.compare([forced_logits(decoder, prompt, tokens)], [logits], F16_TOLERANCE)


def test_f16_decoder_with_casts_at_its_edges(compiled):
    """A padded batch through dense f32 caches: prefill from an empty past, then one token."""
    repository = GPT2
    source = pretrained(AutoModelForCausalLM, repository)
    artifact = compiled(in_f16("gpt2_f16", export_decoder("gpt2")))
    tokenizer = AutoTokenizer.from_pretrained(repository, pad_token="<|endoftext|>")
    inputs = dict(tokenizer(PROMPTS, padding=True, return_tensors="pt"))
    inputs["position_ids"] = inputs["attention_mask"].cumsum(1) - 1

    layers = range(source.config.n_layer)
    names = [f"past_key_values.{layer}.{part}" for layer in layers for part in ("key", "value")]
    caches, past = [torch.empty(2, source.config.n_head, 0, 64)] * len(names), None
    for _ in range(2):
        want = source(**inputs, past_key_values=past)
        feeds = inputs | dict(zip(names, caches, strict=True))
        past = want.past_key_values
        caches = [cache for layer in past.to_legacy_cache() for cache in layer]
        artifact.check(feeds, [want.logits, *caches], F16_TOLERANCE)
        inputs = {
            "input_ids": want.logits[:, -1:].argmax(2),
            "attention_mask": torch.nn.functional.pad(inputs["attention_mask"], (0, 1), value=1),
            "position_ids": inputs["position_ids"][:, -1:] + 1,
        }


@needs_shared
def test_f16_yolo(compiled):
    def materialize(folder):
        script = SHARED / "workloads/materialize.py"
        subprocess.run([sys.executable, "-B", script, "yolo11n", "--out", folder], check=True)

    source = cached("workloads", materialize) / "yolo11n"
    artifact = compiled(in_f16("yolo11n_f16", source / "model.onnx"))
    (image,) = load_tensors(source / "test_data_set_0", "input")
    artifact.check({"x": image}, load_tensors(source / "test_data_set_0"), F16_TOLERANCE)
