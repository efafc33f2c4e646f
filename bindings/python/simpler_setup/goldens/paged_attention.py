"""One decoding step of attention, over keys and values that lie in blocks of a shared cache."""

import ctypes
import itertools
from collections.abc import Mapping
from typing import Any

import torch


def generate_inputs(params: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Random arguments by name, in the orchestration's order.

    `params` has `batch`, `num_heads`, `kv_head_num`, `head_dim`, `block_size`, `max_model_len` and `context_len`, and
    may have `dtype` and `context_lens_list`, which is repeated over the batch.
    """
    batch, width, block = params["batch"], params["head_dim"], params["block_size"]
    lengths = list(itertools.islice(itertools.cycle(params.get("context_lens_list") or [params["context_len"]]), batch))
    if min(lengths) < 1:
        raise ValueError(f"each context needs at least one token, but their lengths are {lengths}")
    blocks = batch * -(-max(lengths) // block)
    heads, cache = (batch, params["num_heads"], width), (blocks, block, params["kv_head_num"], width)

    def uniform(shape: tuple[int, ...], bound: float) -> Any:
        return torch.rand(shape).sub_(0.5).mul_(2 * bound).to(getattr(torch, params.get("dtype", "bfloat16")))

    return [
        ("query", uniform(heads, 0.5)),
        ("key_cache", uniform(cache, 0.5)),
        ("value_cache", uniform(cache, 1.0)),
        ("block_table", torch.randint(blocks, (batch, params["max_model_len"] // block), dtype=torch.int32)),
        ("context_lens", torch.tensor(lengths, dtype=torch.int32)),
        ("out", torch.zeros(heads)),
        ("scale", ctypes.c_float(1.0)),
    ]


def compute_golden(tensors: Mapping[str, Any], params: Mapping[str, Any]) -> None:
    """Fills `tensors["out"]` with the values, weighted by a softmax of the scores over each whole context."""
    batch, width, block, groups = params["batch"], params["head_dim"], params["block_size"], params["kv_head_num"]
    queries, out = (tensors[name].view(batch, groups, -1, width) for name in ("query", "out"))
    table = tensors["block_table"].view(batch, -1).long()
    for request, length in enumerate(tensors["context_lens"].tolist()):
        pages = table[request, : -(-length // block)]
        keys, values = (
            tensors[name].view(-1, block, groups, width)[pages].flatten(0, 1)[:length].float()
            for name in ("key_cache", "value_cache")
        )
        scores = torch.einsum("ghd,tgd->ght", queries[request].float(), keys)
        # A matrix core takes the weights in the type of the values. Kernels round them to it a block at a time, as
        # fractions of that block's largest. Any other rounding differs by about the tests' tolerance.
        by_block = torch.nn.functional.pad(scores, (0, -length % block), value=-torch.inf).unflatten(-1, (-1, block))
        peaks = by_block.amax(-1, keepdim=True)
        rounded = (by_block - peaks).exp().to(queries.dtype).float()
        weights = (rounded * peaks.softmax(-2)).flatten(-2)[..., :length]
        out[request] = torch.einsum("ght,tgd->ghd", weights, values) / weights.sum(-1, keepdim=True)
