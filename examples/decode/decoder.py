"""A model on a device. Its weights and its KV cache stay there, and a step copies only the logits."""

import math
from pathlib import Path

import numpy as np
from checkpoint import HEAD, MAX_WIDTH, Bfloat16, Config, DecodeError, in_layer
from numpy.typing import NDArray

from simpler import ArgDirection, DataType, Kernel, Sources, TaskArgs, Tensor, Worker

HERE = Path(__file__).parent
# The order of the kernels, and of a run's tensors and scalars, is that of the enums in orchestration.cpp.
CORES = {"embed": "aiv", "add_norm": "aiv", "matvec": "aic", "attend": "aiv", "swiglu": "aiv"}
SOURCES = Sources(
    HERE / "orchestration.cpp",
    "decode_step",
    [Kernel(at, HERE / "kernels" / f"{name}.cpp", core) for at, (name, core) in enumerate(CORES.items())],
    signature=[*[ArgDirection.IN] * 8, ArgDirection.INOUT, ArgDirection.OUT],
)


class Decoder:
    def __init__(self, worker: Worker, config: Config, context: int, *, blocks: int = 1, buffers: int = 1) -> None:
        """Allocates the weights, and a cache of `context` positions. `blocks` and `buffers` are those of `matvec`."""
        if context > (most := min(config.max_position_embeddings, MAX_WIDTH)):
            raise DecodeError(f"the context is {context} tokens, but this model and the kernels allow {most}")
        self.worker, self.config, self.context = worker, config, context
        self.blocks, self.buffers = blocks, buffers
        self.handle = worker.register(SOURCES)

        shapes, layers = config.shapes(), config.num_hidden_layers
        self.parts: list[tuple[Tensor, list[str]]] = []
        """Each device tensor of weights, with the checkpoint's tensors that fill it in turn."""

        def joined(names: list[str], *shape: int) -> Tensor:
            """One length of `shape` may be -1, as in NumPy."""
            count = sum(math.prod(shapes[name]) for name in names)
            lengths = [count // -math.prod(shape) if length == -1 else length for length in shape]
            tensor = worker.malloc(2 * count).tensor(lengths, DataType.BFLOAT16)
            self.parts.append((tensor, names))
            return tensor

        def of_layers(*names: str) -> list[str]:
            return [in_layer(layer, name) for layer in range(layers) for name in names]

        hidden = config.hidden_size
        embedding = joined(["model.embed_tokens.weight"], -1, hidden)
        cache = (layers, 2 * config.num_key_value_heads, context, HEAD)
        self.tensors = {
            "embedding": embedding,
            "gains": joined(
                [*of_layers("input_layernorm", "post_attention_layernorm"), "model.norm.weight"], -1, hidden
            ),
            "w_qkv": joined(of_layers("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"), layers, -1, hidden),
            "w_attn_out": joined(of_layers("self_attn.o_proj"), layers, hidden, -1),
            "w_gate_up": joined(of_layers("mlp.gate_proj", "mlp.up_proj"), layers, -1, hidden),
            "w_down": joined(of_layers("mlp.down_proj"), layers, hidden, -1),
            "w_lm_head": embedding if config.tie_word_embeddings else joined([config.lm_head], -1, hidden),
            "rotations": worker.upload(rotations(config.rope_theta, context)),
            "cache": worker.malloc(4 * math.prod(cache)).tensor(cache, DataType.FLOAT32),
        }

    def load(self, weights: dict[str, Bfloat16]) -> None:
        for tensor, names in self.parts:
            offset = 0
            for name in names:
                self.worker.copy_to(tensor.source, weights[name], offset)
                offset += weights[name].nbytes

    def step(self, token: int, position: int) -> NDArray[np.float32]:
        """The logits of what follows `token`. Each earlier position must have had its step."""
        if not 0 <= token < self.config.vocab_size:
            raise DecodeError(f"token {token} is outside the model's vocabulary of {self.config.vocab_size}")
        if not 0 <= position < self.context:
            raise DecodeError(f"position {position} is outside the cache of {self.context}")
        # A product comes in two parts: see store_split in kernels/tiles.h.
        logits = np.empty((2, self.config.vocab_size), np.float32)
        args = TaskArgs(**self.tensors, logits=logits)
        for scalar in token, position, self.config.rms_norm_eps, self.blocks, self.buffers:
            args.add_scalar(scalar)
        self.worker.run(self.handle, args)
        summed: NDArray[np.float32] = logits.sum(axis=0)
        return summed


def rotations(theta: float, context: int) -> NDArray[np.float32]:
    """[context, 2, HEAD]: for each position, what multiplies a head, and the head with its halves swapped."""
    angles = np.arange(context)[:, None] / theta ** (np.arange(HEAD // 2) / (HEAD // 2))
    cos, sin = np.cos(angles), np.sin(angles)
    return np.hstack([cos, cos, -sin, sin]).reshape(context, 2, HEAD).astype(np.float32)
