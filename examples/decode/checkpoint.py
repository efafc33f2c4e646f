"""Reads a Llama checkpoint in Hugging Face's layout, and refuses one that the kernels cannot run."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors
from numpy.typing import NDArray

HEAD = 64
"""The width of an attention head, as in kernels/attend.cpp."""
MAX_WIDTH = 8192
"""The longest row of a kernel, as in kernels/tiles.h."""

Bfloat16 = NDArray[np.uint16]
"""The bits of bfloat16 values, for which NumPy has no type."""


class DecodeError(Exception):
    """Something that the user can mend."""


@dataclass(frozen=True)
class Config:
    """The fields of `config.json` that a step depends on."""

    vocab_size: int
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int
    max_position_embeddings: int
    rms_norm_eps: float
    rope_theta: float
    tie_word_embeddings: bool
    end_tokens: tuple[int, ...]

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / "config.json"
        try:
            return cls._of(json.loads(path.read_bytes()))
        except OSError as error:
            raise DecodeError(f"cannot read {path}: {error.strerror}") from None
        except (ValueError, TypeError, AttributeError) as error:
            raise DecodeError(f"{path}: {error}") from None

    @classmethod
    def _of(cls, given: dict[str, Any]) -> Self:
        def size(key: str, unit: int = 1, most: int = 1 << 20) -> int:
            value = given.get(key)
            if not isinstance(value, int) or not 0 < value <= most or value % unit:
                raise ValueError(f"{key} is {value!r}, but the kernels need a multiple of {unit} from {unit} to {most}")
            return value

        def need(key: str, value: object, default: object) -> None:
            if (found := given.get(key, default)) != value:
                raise ValueError(f"{key} is {found!r}, but the kernels need {value!r}")

        need("model_type", "llama", None)
        for key, value in {"hidden_act": "silu", "attention_bias": False, "mlp_bias": False}.items():
            need(key, value, value)
        # transformers 5 moved the rotation's settings into a table of their own.
        given = given | (given.get("rope_parameters") or {})
        for key, usual in {"rope_scaling": None, "rope_type": "default", "rope_interleaved": False}.items():
            need(key, usual, usual)
        hidden, heads = size("hidden_size", 64, MAX_WIDTH), size("num_attention_heads")
        need("head_dim", HEAD, hidden // heads)
        given.setdefault("num_key_value_heads", heads)
        if heads % size("num_key_value_heads"):
            raise ValueError("num_attention_heads is not a multiple of num_key_value_heads")
        if (heads + 2 * given["num_key_value_heads"]) * HEAD > MAX_WIDTH:
            raise ValueError(f"the queries, keys and values are wider together than the kernels' {MAX_WIDTH}")
        ends = given.get("eos_token_id")
        return cls(
            vocab_size=size("vocab_size", 64),
            hidden_size=hidden,
            intermediate_size=size("intermediate_size", 64, MAX_WIDTH),
            num_hidden_layers=size("num_hidden_layers", 1, 1024),
            num_attention_heads=heads,
            num_key_value_heads=size("num_key_value_heads"),
            max_position_embeddings=size("max_position_embeddings"),
            rms_norm_eps=float(given.get("rms_norm_eps", 1e-6)),
            rope_theta=float(given.get("rope_theta", 1e4)),
            tie_word_embeddings=bool(given.get("tie_word_embeddings")),
            end_tokens=() if ends is None else tuple(np.atleast_1d(ends).tolist()),
        )

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Each weight's name in the checkpoint, and its shape."""
        hidden, inner = self.hidden_size, self.intermediate_size
        queries, keys = self.num_attention_heads * HEAD, self.num_key_value_heads * HEAD
        layer = {
            "input_layernorm": (hidden,),
            "self_attn.q_proj": (queries, hidden),
            "self_attn.k_proj": (keys, hidden),
            "self_attn.v_proj": (keys, hidden),
            "self_attn.o_proj": (hidden, queries),
            "post_attention_layernorm": (hidden,),
            "mlp.gate_proj": (inner, hidden),
            "mlp.up_proj": (inner, hidden),
            "mlp.down_proj": (hidden, inner),
        }
        shapes = {in_layer(at, name): shape for at in range(self.num_hidden_layers) for name, shape in layer.items()}
        shapes["model.norm.weight"] = (hidden,)
        shapes["model.embed_tokens.weight"] = shapes[self.lm_head] = (self.vocab_size, hidden)
        return shapes

    @property
    def lm_head(self) -> str:
        return "model.embed_tokens.weight" if self.tie_word_embeddings else "lm_head.weight"


def in_layer(layer: int, name: str) -> str:
    return f"model.layers.{layer}.{name}.weight"


def find(model: str, files: list[str]) -> Path:
    """The folder `model`, or else the files of the Hugging Face model of that name."""
    if Path(model).is_dir():
        return Path(model)
    import huggingface_hub  # A folder needs neither this package nor a network.

    try:
        return Path(huggingface_hub.snapshot_download(model, allow_patterns=files))
    except Exception as error:  # Its errors, and those of its HTTP client, share no base.
        reason = str(error).strip().partition("\n")[0]
        raise DecodeError(f"{model} is not a folder, and Hugging Face did not give it: {reason}") from None


def read_weights(folder: Path, config: Config) -> dict[str, Bfloat16]:
    found: dict[str, dict[str, Any]] = {}
    for path in sorted(folder.glob("*.safetensors")):
        try:
            found.update(safetensors.deserialize(path.read_bytes()))  # type: ignore[no-untyped-call]
        except (OSError, safetensors.SafetensorError) as error:
            raise DecodeError(f"cannot read {path}: {error}") from None
    weights = {}
    for name, shape in config.shapes().items():
        if name not in found:
            raise DecodeError(f"no .safetensors file in {folder} has {name}")
        tensor = found[name]
        if (tensor["dtype"], tuple(tensor["shape"])) != ("BF16", shape):
            raise DecodeError(f"{name} is {tensor['dtype']} {tensor['shape']}, but must be BF16 {list(shape)}")
        weights[name] = np.frombuffer(tensor["data"], np.uint16).reshape(shape)
    return weights
