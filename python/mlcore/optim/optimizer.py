"""What all optimizers share: parameter groups, state, and the eager step."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from mlcore._native import Buffer, bind, new_tensor
from mlcore._tensor import Tensor
from mlcore.compiler.spec import SCALAR, Spec
from mlcore.creation import clean_array, filled, tensor
from mlcore.ops.copy import to_spec
from mlcore.ops.update import KERNEL_STATE, Update
from mlcore.program import Cache, Program
from mlcore.tape import Tape, apply, enable_grad, mode, needs_eager_error, recording

Group = dict[str, Any]
Rule = tuple[str, list[float]]  # a group's kernel, and that kernel's settings


class Optimizer:
    """`params` holds tensors, or groups: dictionaries of "params" and the settings that differ for them."""

    _state_names: tuple[str, ...] = ()

    def __init__(self, params: Iterable[Any], defaults: Mapping[str, Any]) -> None:
        if isinstance(params, Tensor) or not isinstance(params, Iterable):
            raise TypeError(
                f"params must be tensors, such as model.parameters(), not a {type(params).__name__}"
            )
        self.defaults = dict(defaults)
        self.param_groups: list[Group] = []
        self._state: dict[Tensor, list[Buffer]] = {}  # made at a parameter's first update
        given = _in_order(params)
        if not given:
            raise ValueError(
                "the optimizer got no parameters: the model has none, or the generator has run dry"
            )
        for group in given if isinstance(given[0], Mapping) else [{"params": given}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        given = param_group["params"]
        group = {
            **self.defaults,
            **param_group,
            "params": [given] if isinstance(given, Tensor) else _in_order(given),
        }
        if not group["params"] and iter(given) is given:
            raise ValueError("a parameter group's generator has run dry, or its module has no parameters")
        known = {parameter for other in self.param_groups for parameter in other["params"]}
        for parameter in group["params"]:
            if not isinstance(parameter, Tensor):
                raise TypeError(f"an optimizer updates tensors, not a {type(parameter).__name__}")
            if not parameter.is_leaf:
                raise ValueError(
                    f"a tensor of shape {parameter.shape} was computed from others: optimize those"
                )
            if parameter in known:
                raise ValueError(f"a parameter of shape {parameter.shape} was given twice")
            known.add(parameter)
        self._check(group)
        self.param_groups.append(group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            for parameter in group["params"]:
                parameter._clear_grad(set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates each parameter that has a gradient, all in one plan."""
        if mode.tape is not None:
            raise needs_eager_error("call optimizer.step()")
        loss = closure and enable_grad()(closure)()
        rules = list(map(self._rule, self.param_groups))
        updated = [
            [p for p in group["params"] if p._grad is not None and p._requires_grad]
            for group in self.param_groups
        ]
        key: list[Any] = [kernel for kernel, _ in rules]
        values: list[Buffer] = []
        for parameters in updated:
            key.append(len(parameters))
            for parameter in parameters:
                key += parameter._spec, parameter._grad._spec
                values += parameter._data, parameter._grad._data
        program = _programs.get(tuple(key)) or _programs.put(tuple(key), _update_program(rules, updated))
        program.run(values, self._update_values(rules, updated))
        return loss

    # For subclasses

    def _rule(self, group: Group) -> Rule:
        """Raises ValueError if a setting is out of range. It is called for every step, as settings may change."""
        raise NotImplementedError(
            f"{type(self).__name__} must define step, and be trained with compile=False"
        )

    def _check(self, group: Group) -> None:
        """Raises if the group asks for what isn't supported."""

    def _update_values(self, rules: Sequence[Rule], updated: Sequence[Sequence[Tensor]]) -> list[Any]:
        """What to bind to the inputs that `record_updates` adds."""
        values: list[Any] = []
        state = self._state
        for (kernel, settings), parameters in zip(rules, updated):
            values += settings
            if KERNEL_STATE[kernel]:
                for parameter in parameters:
                    values += state.get(parameter) or self._new_state(parameter)
        return values

    # State

    def _state_specs(self, parameter: Tensor) -> dict[str, Spec]:
        return {name: SCALAR if name == "step" else parameter._spec for name in self._state_names}

    def _new_state(self, parameter: Tensor) -> list[Buffer]:
        specs = self._state_specs(parameter).values()
        self._state[parameter] = [_following(filled(spec, 0.0, parameter.device)) for spec in specs]
        return self._state[parameter]

    @property
    def state(self) -> dict[Tensor, dict[str, Tensor]]:
        """Each parameter's state so far, such as its "momentum_buffer"."""
        return {
            parameter: {
                name: new_tensor(spec, data)
                for (name, spec), data in zip(self._state_specs(parameter).items(), buffers)
            }
            for parameter, buffers in self._state.items()
        }

    def state_dict(self) -> dict[str, Any]:
        """The settings and NumPy copies of the state, in PyTorch's form. Parameters are numbered in order."""
        numbers = {p: i for i, p in enumerate(p for group in self.param_groups for p in group["params"])}
        return {
            "state": {
                numbers[p]: {name: x.numpy() for name, x in state.items()}
                for p, state in self.state.items()
                if p in numbers
            },
            "param_groups": [
                copy.deepcopy({**group, "params": [numbers[p] for p in group["params"]]})
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restores all the settings and state, or raises and changes nothing."""
        saved_groups = state_dict["param_groups"]
        saved_sizes, sizes = (
            [len(group["params"]) for group in groups] for groups in (saved_groups, self.param_groups)
        )
        if saved_sizes != sizes:
            raise ValueError(
                f"the state dict's groups have {saved_sizes} parameters, but this optimizer's have {sizes}"
            )
        groups, state = [], {}
        for saved, group in zip(saved_groups, self.param_groups):
            if missing := sorted(self.defaults.keys() - saved.keys()):
                raise ValueError(
                    f"the state dict is another kind of optimizer's: it lacks {', '.join(missing)}"
                )
            groups.append({**group, **copy.deepcopy(saved), "params": group["params"]})
            self._check(groups[-1])
            for number, parameter in zip(saved["params"], group["params"]):
                arrays = state_dict["state"].get(number, {})
                if any(array is not None for array in arrays.values()):
                    state[parameter] = self._loaded_state(parameter, number, arrays)
        for group, loaded in zip(self.param_groups, groups):
            group.update(loaded)
        self._state = state

    def _loaded_state(self, parameter: Tensor, number: int, arrays: Mapping[str, Any]) -> list[Buffer]:
        specs = self._state_specs(parameter)
        found = {name: clean_array(array).shape for name, array in arrays.items()}
        if found != (shapes := {name: spec.shape for name, spec in specs.items()}):
            raise ValueError(f"the state of parameter {number} has the shapes {found}, not {shapes}")
        return [
            _following(to_spec(tensor(arrays[name], device=parameter.device), spec))
            for name, spec in specs.items()
        ]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_state": self.state}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        vars(self).update(
            saved, _state={p: [*map(_following, state.values())] for p, state in saved["_state"].items()}
        )

    def __repr__(self) -> str:
        groups = [
            {name: value for name, value in group.items() if name != "params"} for group in self.param_groups
        ]
        return f"{type(self).__name__}({', '.join(map(str, groups))})"


def record_updates(tape: Tape, rule: Rule, pairs: Iterable[tuple[Tensor, Tensor]]) -> None:
    """Records a group's updates from (parameter, gradient). Its settings and state become further inputs."""
    kernel, values = rule
    settings = [tape.late_input(SCALAR) for _ in values]
    for parameter, gradient in pairs:
        state = [tape.late_input(parameter._spec) for _ in range(KERNEL_STATE[kernel])]
        writes = (0, *range(2, 2 + len(state)))
        if kernel == "adam":  # it also counts steps, by its last setting
            steps = tape.late_input(SCALAR)
            apply(Update, ("add", (0,)), steps, steps, settings[-1])
            apply(Update, (kernel, writes), parameter, gradient, *state, steps, *settings[:-1])
        else:
            apply(Update, (kernel, writes), parameter, gradient, *state, *settings)


def refuse(group: Group, **unsupported: Any) -> None:
    """Raises if a group gives one of PyTorch's other settings anything but this, its default."""
    for name, default in unsupported.items():
        if group.get(name, default) != default:
            raise ValueError(f"{name}={group[name]!r} is not supported")


def _update_program(rules: Sequence[Rule], updated: Sequence[Sequence[Any]]) -> Program:
    tape = Tape()
    with recording(tape):
        pairs = [
            [(bind(tape, p._spec, None), bind(tape, p._grad._spec, None)) for p in group] for group in updated
        ]
        for rule, group in zip(rules, pairs):
            record_updates(tape, rule, group)
    return Program(tape, [], len(tape.values))


def _following(state: Tensor) -> Buffer:
    """As a guest, state follows its parameter to another device."""
    buffer: Buffer = state._data
    buffer.is_guest = True
    return buffer


def _in_order(params: Iterable[Any]) -> list[Any]:
    if isinstance(params, (set, frozenset)):
        raise TypeError("params must have a fixed order, for the state dict: pass a list, not a set")
    return list(params)


_programs: Cache[Program] = Cache()
