"""`CallableHandle`, where code written for `hw-native-sys/simpler` looks for it."""

from .handles import CallableHandle

__all__ = ["CallableHandle"]
