"""A scene's arguments, by name."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from simpler import ArgDirection, TaskArgs, Tensor, TensorArgType, _native
from simpler.args import TAGS
from simpler.signature import Entry, Signature


class TensorArg(NamedTuple):
    """A NumPy array or a CPU torch tensor."""

    name: str
    value: Any


class Scalar(NamedTuple):
    """A number of Python, `ctypes` or NumPy."""

    name: str
    value: Any


class TaskArgsBuilder:
    """Tensors and scalars in the order that the orchestration gets them. Each is an attribute too."""

    def __init__(self, *specs: TensorArg | Scalar) -> None:
        self._specs: dict[str, TensorArg | Scalar] = {}
        self._read: set[str] = set()
        """The names whose values have been asked for."""
        for spec in specs:
            if not isinstance(spec, TensorArg | Scalar):
                raise TypeError(f"TaskArgsBuilder takes TensorArg and Scalar, not {type(spec).__name__}")
            if hasattr(self, spec.name) or spec.name.startswith("_"):
                raise ValueError(f"an argument cannot be named {spec.name!r}: the name is a duplicate, or reserved")
            self._specs[spec.name] = spec

    def add_tensor(self, name: str, value: Any) -> None:
        self._specs = TaskArgsBuilder(*self.specs, TensorArg(name, value))._specs

    def add_scalar(self, name: str, value: Any) -> None:
        self._specs = TaskArgsBuilder(*self.specs, Scalar(name, value))._specs

    def __getattr__(self, name: str) -> Any:
        specs = vars(self).get("_specs", {})
        if name not in specs:
            raise AttributeError(f"there is no argument {name!r}; there are {', '.join(specs) or 'none'}")
        self._read.add(name)
        return specs[name].value

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self).get("_specs", {}):
            self._specs[name] = self._specs[name]._replace(value=value)
        else:
            super().__setattr__(name, value)

    @property
    def specs(self) -> list[TensorArg | Scalar]:
        self._read.update(self._specs)
        return list(self._specs.values())

    def tensor_names(self) -> list[str]:
        return [it.name for it in self._specs.values() if isinstance(it, TensorArg)]

    def clone(self) -> "TaskArgsBuilder":
        """A copy that shares no memory with it."""
        return TaskArgsBuilder(*(it._replace(value=copy_of(it.value)) for it in self.specs))


def copy_of(value: Any) -> Any:
    # A shallow copy of a torch tensor would share its storage.
    return value.clone() if hasattr(value, "clone") else copy.copy(value)


class CallableNamespace:
    """A level-3 scene's handles by name, and as `<name>_sig` the signature of each that is for a chip."""

    def __init__(self, entries: Mapping[str, Any]) -> None:
        vars(self).update(entries)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"there is no callable {name!r}; there are {', '.join(vars(self))}")

    def keep(self, *objects: Any) -> Any:
        """Returns what it is given. A task keeps its own arguments alive."""
        return objects[0] if len(objects) == 1 else objects or None


def to_task_args(
    given: TaskArgsBuilder, signature: Sequence[Entry], worker: object = None
) -> tuple[TaskArgs, list[str]]:
    """The arguments of a run, and the names of those that it writes."""
    args = TaskArgs()
    outputs = []
    directions = iter(Signature(signature).directions)
    for spec in given.specs:
        if isinstance(spec, Scalar):
            args.add_scalar(spec.value)
            continue
        tag = TAGS[next(directions, ArgDirection.INOUT)]
        args.add_tensor(spec.value, tag, label=spec.name)
        if tag != TensorArgType.INPUT:
            outputs.append(spec.name)
    return args, outputs


def compare(found: TaskArgsBuilder, expected: TaskArgsBuilder, names: Sequence[str], rtol: float, atol: float) -> None:
    """Fails if any element is off by more than `atol + rtol * |expected|`, with the count and the worst of them."""
    __tracebackhide__ = True
    problems = []
    for name in names:
        arrays = getattr(found, name), getattr(expected, name)
        ours, theirs = map(Tensor.of, arrays)
        if (ours.dtype, ours.shapes) != (theirs.dtype, theirs.shapes):
            kinds = (f"{it.dtype.name} {list(it.shapes)}" for it in (ours, theirs))
            problems.append("{} is {}, and should be {}".format(name, *kinds))
        elif problem := _native.compare(name, ours.dtype, ours.shapes, *arrays, rtol, atol):
            problems.append(problem)
    if problems:
        raise AssertionError(f"{'. Also, '.join(problems)} (rtol={rtol}, atol={atol})")
