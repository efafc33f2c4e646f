"""Callables: C and C++ sources, and what they are compiled into."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias

from . import _native
from .args import ArgDirection
from .errors import InvalidError
from .log import _utf8
from .signature import Entry

AnyPath: TypeAlias = str | os.PathLike[str]
DEFAULT_RUNTIME = "tensormap_and_ringbuffer"
_MAX_KERNELS = 1024


class File(NamedTuple):
    """A compiled file, and the source that errors name. The cache may evict it, so its bytes come with it."""

    path: Path
    contents: bytes
    source: AnyPath

    def __repr__(self) -> str:
        return f"File({str(self.path)!r})"


class Binary(bytes):
    """A compiled file's bytes, which remember the file, its source, and the cores that it is for."""

    file: File
    core_type: str | None

    @classmethod
    def of(cls, file: File, core_type: str | None = None) -> Self:
        binary = cls(file.contents)
        binary.file, binary.core_type = file, core_type
        return binary


def _file_of(binary: bytes) -> File:
    if isinstance(binary, Binary):
        return binary.file
    name = Path(f"{hashlib.sha256(binary).hexdigest()}.so")
    return File(name, bytes(binary), name)


@dataclass(frozen=True)
class CoreCallable:
    """One compiled kernel."""

    file: File
    core_type: str
    name: str = ""
    waive: tuple[str, ...] = ()

    @classmethod
    def build(
        cls,
        signature: Sequence[ArgDirection],
        binary: bytes,
        *,
        core_type: str | None = None,
        name: str = "",
        waive: Sequence[str] = (),
    ) -> Self:
        """A kernel from its bytes. Those that `KernelCompiler` did not give need `core_type`, "aic" or "aiv".

        The signature is not used: each task says what it does with its tensors.
        """
        core_type = core_type or getattr(binary, "core_type", None)
        if core_type is None:
            raise InvalidError('these bytes do not say which cores they are for; give core_type="aic" or "aiv"')
        if isinstance(waive, str):
            raise TypeError("waive must be a list, even of one")
        return cls(_file_of(binary), core_type, name, tuple(waive))


@dataclass(frozen=True)
class ChipCallable:
    """A compiled orchestration function with its kernels, by function id."""

    name: str
    file: File
    func_name: str
    children: tuple[tuple[int, CoreCallable], ...]
    signature: tuple[Entry, ...] = ()

    @classmethod
    def build(
        cls,
        signature: Sequence[Entry],
        func_name: str,
        binary: bytes,
        children: Iterable[tuple[int, CoreCallable]],
        config_name: str = "",
    ) -> Self:
        """A callable from the bytes of a library that exports `func_name`. `config_name` is not used."""
        return cls(func_name, _file_of(binary), func_name, tuple(children), tuple(signature))

    @property
    def binary_size(self) -> int:
        return len(self.file.contents)

    def _files(self) -> tuple[str, File, str, list[tuple[int, str, str, File, Sequence[str]]]]:
        for number, _ in self.children:
            if not isinstance(number, int) or not 0 <= number < _MAX_KERNELS:
                raise InvalidError(f"a function id is {number!r}, but must be from 0 to {_MAX_KERNELS - 1}")
        kernels: list[tuple[int, str, str, File, Sequence[str]]] = [
            (at, _utf8(it.name or Path(it.file.source).stem), it.core_type, it.file, it.waive)
            for at, it in self.children
        ]
        return self.name, self.file, self.func_name, kernels


@dataclass(frozen=True)
class Kernel:
    """The `kernel_entry` of a source, for cores of type "aic" or "aiv". Its name is the file's unless given."""

    func_id: int
    source: AnyPath
    core_type: str
    name: str = ""
    _: KW_ONLY
    flags: Sequence[str] = ()
    """Arguments of the compiler for this kernel alone. They follow those of its `Sources`."""
    waive: Sequence[str] = ()
    """The kinds of its findings that are only counted, such as "pipe-race"."""

    def __post_init__(self) -> None:
        for name in "flags", "waive":
            if isinstance(getattr(self, name), str):
                raise TypeError(f"{name} must be a list, even of one")


@dataclass(frozen=True)
class Sources:
    """The C or C++ files of an orchestration function and its kernels. `Worker.register` compiles them."""

    orchestration: AnyPath
    function: str
    kernels: Sequence[Kernel] = ()
    _: KW_ONLY
    signature: Sequence[Entry] = ()
    """Which way each tensor is copied. A `Parameter` declares the type of a tensor or a scalar too."""
    name: str = ""
    """Its name in errors and traces. The default is that of the function."""
    include_dirs: Sequence[AnyPath] = ()
    flags: Sequence[str] = ()
    pto_isa_root: AnyPath | None = None
    """The folder of the PTO tile library. The default is `PTO_ISA_ROOT`."""

    def __post_init__(self) -> None:
        for name in "include_dirs", "flags":
            if isinstance(getattr(self, name), str | os.PathLike):
                raise TypeError(f"{name} must be a list, even of one")

    def compile(self, platform: str, runtime: str = DEFAULT_RUNTIME, *, sanitize: bool | None = None) -> ChipCallable:
        """Compiles, in parallel, each source that the cache lacks.

        `sanitize` is for a worker with that setting. The default is `SIMPLER_SANITIZE_ENABLE`.
        """
        sources = [(None, self.orchestration, ()), *((it.core_type, it.source, it.flags) for it in self.kernels)]
        library, *files = _native.compile(
            sources, platform, runtime, self.include_dirs, self.flags, self.pto_isa_root, sanitize
        )
        children = tuple(
            (
                kernel.func_id,
                CoreCallable(File(*file, kernel.source), kernel.core_type, kernel.name, tuple(kernel.waive)),
            )
            for kernel, file in zip(self.kernels, files, strict=True)
        )
        built = File(*library, self.orchestration)
        return ChipCallable(self.name or self.function, built, self.function, children, tuple(self.signature))
