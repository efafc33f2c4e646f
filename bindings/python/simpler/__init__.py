"""A task runtime, simulator and profiler for Huawei Ascend NPUs."""

from . import _children, _native, analysis, task_interface
from .args import ArgDirection, TaskArgs, TensorArgType
from .code import ChipCallable, Kernel, Sources
from .config import CallConfig, RuntimeEnv
from .errors import CompileError, Error, InvalidError
from .findings import Finding
from .handles import CallableHandle, Outcome, RunHandle
from .log import Span, set_log_level, span
from .orchestrator import Orchestrator
from .profiling import Profile
from .signature import Parameter
from .tensors import Buffer, DataType, DeviceTensor, Tensor
from .worker import Worker

__version__ = _native.VERSION
__all__ = [
    "ArgDirection",
    "Buffer",
    "CallConfig",
    "CallableHandle",
    "ChipCallable",
    "CompileError",
    "DataType",
    "DeviceTensor",
    "Error",
    "Finding",
    "InvalidError",
    "Kernel",
    "Orchestrator",
    "Outcome",
    "Parameter",
    "Profile",
    "RunHandle",
    "RuntimeEnv",
    "Sources",
    "Span",
    "TaskArgs",
    "Tensor",
    "TensorArgType",
    "Worker",
    "analysis",
    "set_log_level",
    "span",
    "task_interface",
]

set_log_level("timing")
_native.set_child_command(_children.command("serve()"))
