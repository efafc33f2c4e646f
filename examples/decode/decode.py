"""Generates text with SmolLM2-135M on PTO kernels, checks the logits against NumPy, and reports on one step."""

import argparse
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import checkpoint
import numpy as np
import reference
from checkpoint import Config, DecodeError
from decoder import Decoder
from numpy.typing import NDArray
from tokenizers import CompiledTokenizer, Tokenizer

import simpler

TOLERANCE = 0.02
"""How far a logit may be off. Those of SmolLM2 span about 30."""


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"{number} is not 1 or more")
    return number


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("prompt", nargs="?", default="The capital of France is", help="the text to continue")
    add("--model", default="HuggingFaceTB/SmolLM2-135M", help="a folder, or a name on Hugging Face")
    add("--tokens", type=positive, default=16, help="the most tokens to generate")
    add("--context", type=positive, default=256, help="the positions in the KV cache")
    add("--blocks", type=positive, default=1, help="the matrix cores that share a product")
    add("--buffers", type=int, choices=[1, 2], default=1, help="the tiles of weights that a core has in flight")
    add("--timing-only", action="store_true", help="time the step that fills the cache; needs only config.json")
    add("--platform", default="a2a3sim", choices=["a2a3sim", "a2a3"], help="the simulator, or an NPU")
    add("--output", type=Path, help="the report's folder, instead of a new one in outputs/")
    return parser.parse_args(argv)


def read_tokenizer(folder: Path) -> CompiledTokenizer:
    path = folder / "tokenizer.json"
    try:
        return Tokenizer.from_file(path).compile()
    except (OSError, ValueError) as error:
        raise DecodeError(f"cannot read {path}: {error}") from None


def encode(tokenizer: CompiledTokenizer, args: argparse.Namespace) -> list[int]:
    try:
        args.prompt.encode()
    except UnicodeEncodeError:
        raise DecodeError("the prompt is not UTF-8") from None
    prompt = tokenizer.encode(args.prompt).ids
    if not prompt:
        raise DecodeError("the prompt is empty")
    if (needed := len(prompt) + args.tokens - 1) > args.context:
        raise DecodeError(
            f"a prompt of {len(prompt)} tokens and {args.tokens} more need a cache of {needed}, but it holds"
            f" {args.context}; raise --context or lower --tokens"
        )
    return prompt


def generate(decoder: Decoder, prompt: list[int], count: int) -> tuple[list[int], NDArray[np.float32]]:
    """The prompt and up to `count` likeliest tokens, with the logits of the step of each but the last."""
    tokens = list(prompt)
    logits = [decoder.step(token, position) for position, token in enumerate(prompt)]
    while True:
        tokens.append(int(logits[-1].argmax()))
        if len(tokens) == len(prompt) + count or tokens[-1] in decoder.config.end_tokens:
            return tokens, np.array(logits)
        logits.append(decoder.step(tokens[-1], len(logits)))


def check(found: NDArray[np.float32], expected: NDArray[np.float32]) -> str:
    errors = np.abs(found - expected)
    if (wrong := np.argwhere(~(errors <= TOLERANCE))).size:  # A NaN is wrong too.
        step, token = wrong[0]
        raise DecodeError(
            f"{len(wrong)} logits are wrong; the first, of token {token} in step {step}, is {found[step, token]:.3f}"
            f" and should be {expected[step, token]:.3f}"
        )
    same = (found.argmax(axis=1) == expected.argmax(axis=1)).sum()
    return (
        f"Logits match NumPy: the largest error is {errors.max():.4f}, and {same} of {len(found)} steps have the same"
        " likeliest token."
    )


def record(decoder: Decoder, token: int, position: int, folder: Path | None) -> None:
    with decoder.worker.profile(folder) as profile:
        decoder.step(token, position)
    print(f"\n{profile}")


def run(args: argparse.Namespace) -> None:
    files = ["config.json"] if args.timing_only else ["config.json", "tokenizer.json", "*.safetensors"]
    folder = checkpoint.find(args.model, files)
    config = Config.read(folder)
    with simpler.Worker(platform=args.platform, sim_clock="virtual", timing_only=args.timing_only) as worker:
        if args.timing_only:
            decoder = Decoder(worker, config, args.context, blocks=args.blocks, buffers=args.buffers)
            record(decoder, 0, args.context - 1, args.output)
            return

        tokenizer = read_tokenizer(folder)
        prompt = encode(tokenizer, args)
        weights = checkpoint.read_weights(folder, config)
        decoder = Decoder(worker, config, args.context, blocks=args.blocks, buffers=args.buffers)
        decoder.load(weights)

        started = time.perf_counter()
        tokens, logits = generate(decoder, prompt, args.tokens)
        seconds = time.perf_counter() - started
        print(tokenizer.decode(tokens))
        print(f"\n{len(logits)} steps in {seconds:.1f} s on this machine: {len(logits) / seconds:.1f} tokens a second.")
        print(check(logits, reference.logits(config, weights, tokens[:-1])))
        # The last step again, so that recording slows none of those above. It writes the same row of the cache.
        record(decoder, tokens[-2], len(tokens) - 2, args.output)


def main(argv: Sequence[str] | None = None) -> None:
    simpler.set_log_level("warn")
    try:
        run(parse(argv))
    except (DecodeError, simpler.Error) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
