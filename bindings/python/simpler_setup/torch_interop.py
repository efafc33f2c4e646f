"""Arrays as tensor arguments. `TaskArgs.add_tensor` takes an array as it is, so new code needs none of this."""

from typing import Any

from simpler import DataType, Tensor, Worker

torch_dtype_to_datatype = DataType.of
make_chip_tensor_arg = Tensor.of


def make_tensor_arg(worker: Worker, tensor: Any) -> Tensor:
    """All of an array, for any worker."""
    return Tensor.of(tensor)
