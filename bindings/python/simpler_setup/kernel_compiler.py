"""Compiles one source at a time, through the cache. `simpler.Sources` compiles a whole callable in parallel."""

from collections.abc import Sequence

from simpler import _native
from simpler.code import DEFAULT_RUNTIME, AnyPath, Binary, File


class KernelCompiler:
    """The compilers for one platform. `sanitize` is as for `Sources.compile`."""

    def __init__(self, platform: str = "a2a3", *, sanitize: bool | None = None) -> None:
        self.platform = platform
        self.sanitize = sanitize

    def get_orchestration_include_dirs(self, runtime_name: str) -> list[str]:
        """None: the runtime's headers are found without any setting."""
        return []

    def compile_incore(
        self,
        source_path: AnyPath,
        core_type: str = "aiv",
        pto_isa_root: AnyPath | None = None,
        extra_include_dirs: Sequence[AnyPath] | None = None,
        *,
        flags: Sequence[str] = (),
    ) -> bytes:
        """A kernel, for `CoreCallable.build`."""
        sources = [(core_type, source_path, flags)]
        [file] = _native.compile(
            sources, self.platform, DEFAULT_RUNTIME, extra_include_dirs or (), (), pto_isa_root, self.sanitize
        )
        return Binary.of(File(*file, source_path), core_type)

    def compile_orchestration(
        self, runtime_name: str, source_path: AnyPath, extra_include_dirs: Sequence[AnyPath] | None = None
    ) -> bytes:
        """An orchestration library, for `ChipCallable.build`."""
        sources = [(None, source_path, ())]
        [file] = _native.compile(
            sources, self.platform, runtime_name, extra_include_dirs or (), (), None, self.sanitize
        )
        return Binary.of(File(*file, source_path))
