"""Where the PTO tile library is. Nothing is downloaded."""

import os


def ensure_pto_isa_root(verbose: bool = False) -> str | None:
    """The folder in `PTO_ISA_ROOT`, if that is set. Only kernels that use the library need it."""
    return os.environ.get("PTO_ISA_ROOT") or None
