"""Scene tests and compiler calls, under the names that `hw-native-sys/simpler` gives them."""

from .arguments import CallableNamespace, Scalar, TaskArgsBuilder, TensorArg
from .elf_parser import extract_text_section
from .kernel_compiler import KernelCompiler
from .pto_isa import ensure_pto_isa_root
from .scene_test import SceneTestCase, SceneTestLevel, scene_level, scene_test
from .torch_interop import make_chip_tensor_arg, torch_dtype_to_datatype

__all__ = [
    "CallableNamespace",
    "KernelCompiler",
    "Scalar",
    "SceneTestCase",
    "SceneTestLevel",
    "TaskArgsBuilder",
    "TensorArg",
    "ensure_pto_isa_root",
    "extract_text_section",
    "make_chip_tensor_arg",
    "scene_level",
    "scene_test",
    "torch_dtype_to_datatype",
]
