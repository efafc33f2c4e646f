"""The package's exceptions."""


class Error(RuntimeError):
    """A call failed. The same worker can run again.

    `status` is the device's status code, if the device gave one.
    """

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class InvalidError(Error, ValueError):
    """A setting, an argument or a callable cannot work."""


class CompileError(Error):
    """A source did not compile. The message has the compiler's own."""
