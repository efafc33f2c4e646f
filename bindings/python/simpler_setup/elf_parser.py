"""What a kernel for an NPU passes through on its way to `CoreCallable.build`."""


def extract_text_section(binary: bytes) -> bytes:
    """Returns `binary` whole: the runtime finds the code in it when it loads it."""
    return binary
