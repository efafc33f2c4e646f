"""The package's exceptions."""

from .findings import Finding, _read


class Error(RuntimeError):
    """A call failed. The same worker can run again.

    `status` is the device's status code, if the device gave one. `findings` are those of a run that failed by them.
    """

    findings: tuple[Finding, ...] = ()

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    def _keep(self, findings: list[tuple[str, str]]) -> None:
        self.findings = _read(findings)


class InvalidError(Error, ValueError):
    """A setting, an argument or a callable cannot work."""


class CompileError(Error):
    """A source did not compile. The message has the compiler's own."""
