"""The types of arguments and callables, where code written for `hw-native-sys/simpler` looks for them."""

from .args import ArgDirection, TaskArgs, TensorArgType, scalar_to_uint64
from .code import ChipCallable, CoreCallable
from .config import CallConfig, RuntimeEnv
from .tensors import DataType, Tensor

__all__ = [
    "ArgDirection",
    "CallConfig",
    "ChipCallable",
    "ChipStorageTaskArgs",
    "CoreCallable",
    "DataType",
    "RuntimeEnv",
    "TaskArgs",
    "Tensor",
    "TensorArgType",
    "get_element_size",
    "scalar_to_uint64",
]

ChipStorageTaskArgs = TaskArgs


def get_element_size(dtype: DataType | int) -> int:
    """Bytes per element."""
    return DataType(dtype).size
