"""A tensor that a module owns and an optimizer updates."""

from typing import Any

from mlcore._tensor import Tensor
from mlcore.creation import as_tensor
from mlcore.tape import recording


class Parameter(Tensor):
    """A float32 leaf that `Module.parameters` finds. It shares the memory of a dense tensor that it is given."""

    def __init__(self, data: Any, requires_grad: bool = True) -> None:
        with recording(None):
            values = as_tensor(data).detach().float()
            self._become(values if values._spec.is_dense and not values._data.is_stand_in else values.clone())
        if self._data.is_guest:
            self._data.move_to(self.device)
        self.requires_grad = requires_grad

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"
