"""The same model in plain float32 NumPy: all positions at once, with a mask and no cache."""

import numpy as np
from checkpoint import HEAD, Bfloat16, Config, in_layer
from numpy.typing import NDArray

Floats = NDArray[np.float32]


def logits(config: Config, weights: dict[str, Bfloat16], tokens: list[int]) -> Floats:
    """Row i has the logits of the token that follows tokens[i]."""
    count, group = len(tokens), config.num_attention_heads // config.num_key_value_heads
    angles = np.outer(np.arange(count), config.rope_theta ** (-np.arange(0, HEAD, 2) / HEAD))
    cos, sin = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
    mask = np.triu(np.full((count, count), -np.inf, np.float32), 1)

    def weight(name: str) -> Floats:
        return (weights[name].astype(np.uint32) << 16).view(np.float32)

    def norm(x: Floats, name: str) -> Floats:
        rms: Floats = np.sqrt((x * x).mean(-1, keepdims=True) + config.rms_norm_eps)
        return weight(name) * x / rms

    def heads(x: Floats) -> Floats:
        return x.reshape(count, -1, HEAD).swapaxes(0, 1)

    def rotate(x: Floats) -> Floats:
        front, back = np.split(x, 2, axis=-1)
        return np.concatenate([front * cos - back * sin, back * cos + front * sin], axis=-1)

    x = weight("model.embed_tokens.weight")[tokens]
    for layer in range(config.num_hidden_layers):
        h = norm(x, in_layer(layer, "input_layernorm"))
        q, k, v = (heads(h @ weight(in_layer(layer, f"self_attn.{it}_proj")).T) for it in "qkv")
        scores = rotate(q) @ rotate(k).repeat(group, 0).swapaxes(1, 2) / HEAD**0.5 + mask
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        attended = shares / shares.sum(-1, keepdims=True) @ v.repeat(group, 0)
        x = x + attended.swapaxes(0, 1).reshape(count, -1) @ weight(in_layer(layer, "self_attn.o_proj")).T

        h = norm(x, in_layer(layer, "post_attention_layernorm"))
        gate, up = (h @ weight(in_layer(layer, f"mlp.{it}_proj")).T for it in ("gate", "up"))
        x = x + (gate * (1 + np.tanh(gate / 2)) / 2 * up) @ weight(in_layer(layer, "mlp.down_proj")).T
    return norm(x, "model.norm.weight") @ weight(config.lm_head).T
