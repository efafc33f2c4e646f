"""Runs the example on a small random model. The tests that run kernels need PTO_ISA_ROOT."""

import json
import os

import checkpoint
import decode
import numpy as np
import pytest
import reference
from checkpoint import Config, DecodeError
from decoder import Decoder

import simpler

needs_pto = pytest.mark.skipif(not os.environ.get("PTO_ISA_ROOT"), reason="PTO_ISA_ROOT is not set")

# Products have 192, 256 and 576 columns: less than a tile, a whole one, and two and a part.
CONFIG = {
    "model_type": "llama",
    "vocab_size": 128,
    "hidden_size": 192,
    "intermediate_size": 576,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "max_position_embeddings": 256,
    "rms_norm_eps": 0.1,  # Large enough to be missed.
    "rope_theta": 1000,
}


def configure(folder, **changes):
    (folder / "config.json").write_text(json.dumps(CONFIG | changes))


def write_weights(folder):
    """NumPy has no bfloat16, so this writes the format itself: a header's length, the header, and the data."""
    random, header, data = np.random.default_rng(1), {}, b""
    for name, shape in Config.read(folder).shapes().items():
        values = random.standard_normal(shape, np.float32) / (shape[1] ** 0.5 if shape[1:] else 1)
        bits = (values.view(np.uint32) >> 16).astype(np.uint16).tobytes()
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [len(data), len(data) + len(bits)]}
        data += bits
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)


@pytest.fixture
def model(tmp_path):
    configure(tmp_path)
    write_weights(tmp_path)
    words = {"type": "WordLevel", "vocab": {f"w{at}": at for at in range(128)}, "unk_token": "w0"}
    tokenizer = {"version": "1.0", "model": words, "pre_tokenizer": {"type": "Whitespace"}}
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    return tmp_path


def run(model, *flags):
    decode.main(["--model", str(model), "--output", str(model / "out"), *flags])


@needs_pto
@pytest.mark.parametrize(("blocks", "buffers", "is_tied"), [(1, 1, True), (5, 2, False)])
def test_logits_match_the_reference_across_chunks_of_the_cache(model, capfd, blocks, buffers, is_tied):
    configure(model, tie_word_embeddings=is_tied)
    config = Config.read(model)
    weights = checkpoint.read_weights(model, config)
    tokens = np.random.default_rng(2).integers(config.vocab_size, size=67).tolist()
    with simpler.Worker(platform="a2a3sim") as worker:
        decoder = Decoder(worker, config, len(tokens), blocks=blocks, buffers=buffers)
        decoder.load(weights)
        cache = decoder.tensors["cache"]
        worker.copy_to(cache.source, np.full(cache.shapes, np.nan, np.float32))  # Reading ahead would show.
        found = [decoder.step(token, position) for position, token in enumerate(tokens)]
        with pytest.raises(DecodeError, match="position 67 is outside the cache of 67"):
            decoder.step(0, len(tokens))
        with pytest.raises(DecodeError, match="token 128 is outside"):
            decoder.step(128, 0)
    np.testing.assert_allclose(found, reference.logits(config, weights, tokens), rtol=0, atol=2e-4)
    assert "pipe-race" not in capfd.readouterr().err


@needs_pto
def test_the_command_prints_the_likeliest_text_and_writes_a_report(model, capsys):
    config = Config.read(model)
    weights, tokens = checkpoint.read_weights(model, config), [5, 7]
    for _ in range(3):
        tokens.append(int(reference.logits(config, weights, tokens)[-1].argmax()))
    run(model, "w5 w7", "--tokens", "3", "--context", "4")
    printed = capsys.readouterr().out
    assert printed.splitlines()[0] == decode.read_tokenizer(model).decode(tokens)
    assert "4 of 4 steps have the same likeliest token" in printed
    assert "matvec" in (model / "out" / "report.html").read_text()


@needs_pto
@pytest.mark.filterwarnings("ignore:the captures differ in kernel executions")
def test_timing_needs_only_the_config_and_sees_more_blocks_shorten_the_step(tmp_path):
    configure(tmp_path, vocab_size=65536)
    for blocks in "14":
        run(tmp_path, "--timing-only", "--blocks", blocks, "--output", str(tmp_path / blocks))
    assert simpler.analysis.diff(tmp_path / "4", tmp_path / "1", fail_above=50).finding


@pytest.mark.parametrize("fault", [np.nan, 0.03])
def test_one_wrong_logit_fails_the_check(fault):
    expected = np.random.default_rng(3).standard_normal((3, 128), np.float32)
    found = expected.copy()
    found[2, 9] += fault
    with pytest.raises(DecodeError, match="of token 9 in step 2"):
        decode.check(found, expected)


@pytest.mark.parametrize(
    ("changes", "flags", "message"),
    [
        ({"model_type": "gpt2"}, [], "model_type is 'gpt2', but the kernels need 'llama'"),
        ({"head_dim": 128}, [], "head_dim is 128"),
        ({"attention_bias": True}, [], "attention_bias is True"),
        ({"rope_scaling": {"factor": 8}}, [], "rope_scaling is"),
        ({"rope_parameters": {"rope_type": "yarn"}}, [], "rope_type is 'yarn'"),
        ({"hidden_size": 200}, [], "hidden_size is 200, but the kernels need a multiple of 64"),
        ({"intermediate_size": 16384}, [], "from 64 to 8192"),
        ({"num_key_value_heads": 3}, [], "not a multiple of num_key_value_heads"),
        ({"num_attention_heads": 126}, [], "wider together than the kernels' 8192"),
        ({"num_hidden_layers": 3}, [], "no .safetensors file .* has model.layers.2.input_layernorm"),
        ({"vocab_size": 192}, [], r"is BF16 \[128, 192\], but must be BF16 \[192, 192\]"),
        ({}, [""], "the prompt is empty"),
        ({}, ["w1 \udcff"], "the prompt is not UTF-8"),
        ({}, ["w1 w2 w3", "--tokens", "3", "--context", "4"], "need a cache of 5, but it holds 4"),
        ({}, ["--context", "257"], "the context is 257 tokens, but .* allow 256"),
    ],
)
def test_what_cannot_run_is_refused(model, changes, flags, message):
    configure(model, **changes)
    with pytest.raises(SystemExit, match=message):
        run(model, *flags)


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_file_that_is_cut_short_or_missing_is_named(model, name):
    path = model / name
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(SystemExit, match=name):
        run(model)
    path.unlink()
    with pytest.raises(SystemExit, match=path.suffix):
        run(model)


def test_without_pto_the_error_says_how_to_get_it(model, monkeypatch):
    monkeypatch.delenv("PTO_ISA_ROOT", raising=False)
    with pytest.raises(SystemExit, match=r"needs the PTO tile library.* set PTO_ISA_ROOT"):
        run(model)
