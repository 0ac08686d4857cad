"""The GPU, under the names of `torch.cuda`."""

from mlcore import device
from mlcore._native import release_idle_memory, synchronise

__all__ = ["empty_cache", "get_device_name", "is_available", "synchronize"]


def is_available() -> bool:
    return "cuda" in device.available()


def get_device_name() -> str:
    device.resolve("cuda")
    return device.gpu().name


def synchronize() -> None:
    """Waits for the GPU to finish its work, as timing needs. Reading a value waits by itself."""
    synchronise()


def empty_cache() -> None:
    """Gives back the memory that is kept for reuse, so that other libraries can have it."""
    release_idle_memory()
