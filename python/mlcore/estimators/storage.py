"""A fitted estimator as a model file, and back."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Mapping
from copy import deepcopy
from typing import TYPE_CHECKING, Any

from mlcore import files, nn
from mlcore.creation import Array
from mlcore.estimators.ensemble import Ensemble
from mlcore.estimators.features import Features
from mlcore.estimators.kinds import KINDS
from mlcore.estimators.summary import Candidate, FitSummary
from mlcore.estimators.vision import Standardise
from mlcore.nn import Module
from mlcore.saving.network import pack, unpack

if TYPE_CHECKING:
    from mlcore.estimators.base import Estimator

LAYERS = (Features, Standardise)


def save(estimator: Estimator, path: files.PathLike) -> None:
    """A member's front and body are packed apart, since the body may be of the user's own class."""
    network, tensors = estimator.network_, {}

    def packed(part: Module, prefix: str) -> dict[str, Any]:
        described, state = pack(part, LAYERS)
        tensors.update({prefix + name: values for name, values in state.items()})
        return described

    members = [
        {"share": share, "front": packed(front, f"{i}.front."), "body": packed(body, f"{i}.body.")}
        for i, ((front, body), share) in enumerate(zip(map(Module.children, network.members), network.shares))
    ]
    trunk = None if network.trunk is None else packed(network.trunk, "trunk.")
    settings = estimator.get_params(deep=False)
    settings["augment"] = None
    if settings["pretrained"]:  # a path may be private, and means nothing on another machine
        settings["pretrained"] = True
    if isinstance(settings["model"], Module):
        settings["model"] = None
    if not isinstance(settings["random_state"], numbers.Integral):
        settings["random_state"] = None
    metadata = {
        "settings": {name: _to_json(value) for name, value in settings.items()},
        "input_kind": estimator.inputs_.kind,
        "inputs": estimator.inputs_.to_json(),
        "targets": estimator.network_.targets.to_json(),
        "target_names": estimator.target_names_,
        "summary": dataclasses.asdict(estimator.summary_),
        "notes": estimator.notes_,
        "trunk": trunk,
        "members": members,
    }
    files.write(path, estimator.kind, metadata, tensors)


def restore(kind: type[Estimator], contents: files.Contents, model: Module | None) -> Estimator:
    """`model` stands in for a body of the user's own class. It is copied, as it is by `fit`."""
    try:
        return _restore(kind, contents.metadata, contents.tensors, model)
    except (KeyError, TypeError, AttributeError, IndexError) as error:
        raise ValueError(f"its {kind.kind} is malformed, or from a newer mlcore ({error!r})") from error


def _restore(
    kind: type[Estimator], saved: dict[str, Any], tensors: dict[str, Array], model: Module | None
) -> Estimator:
    def rebuilt(described: Any, prefix: str, given: Module | None = None) -> Module:
        state = {name.removeprefix(prefix): x for name, x in tensors.items() if name.startswith(prefix)}
        return unpack(described, state, deepcopy(given), LAYERS)

    def part(i: int, role: str, given: Module | None) -> Module:
        return rebuilt(saved["members"][i][role], f"{i}.{role}.", given)

    settings = {name: _from_json(value) for name, value in saved["settings"].items()}
    if model is not None and settings["model"] is not None:
        raise ValueError(
            f"it was made with model={settings['model']!r}, and takes no Module: leave out model="
        )
    shares = [member["share"] for member in saved["members"]]
    members = [nn.Sequential(part(i, "front", None), part(i, "body", model)) for i in range(len(shares))]
    if settings["model"] is None:
        settings["model"] = part(0, "body", None) if model is None else model
    candidates = [Candidate(**one) for one in saved["summary"]["candidates"]]
    trunk = saved["trunk"] and rebuilt(saved["trunk"], "trunk.")
    estimator = kind(**settings)
    estimator._adopt(
        KINDS[saved["input_kind"]].from_json(saved["inputs"]),
        Ensemble(trunk, members, shares, kind._read_targets(saved["targets"])),
        FitSummary(**{**saved["summary"], "candidates": candidates}),
        saved["target_names"],
    )
    estimator.notes_ = dict(saved["notes"])
    return estimator


def _to_json(setting: Any) -> Any:
    """JSON's keys are text, but a class weight's needn't be."""
    if isinstance(setting, Mapping):
        return {"dict": list(setting.items())}
    return [_to_json(item) for item in setting] if isinstance(setting, (list, tuple)) else setting


def _from_json(setting: Any) -> Any:
    if isinstance(setting, dict):
        return dict(setting["dict"])
    return [_from_json(item) for item in setting] if isinstance(setting, list) else setting
