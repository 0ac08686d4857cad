"""What `Trainer.fit` keeps in a checkpoint, and how it takes that up again."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from mlcore import random
from mlcore.nn import Module
from mlcore.train import description
from mlcore.train.batches import ArrayBatches
from mlcore.train.checkpoint import Checkpoint, check_savable
from mlcore.train.history import History

if TYPE_CHECKING:
    from mlcore.files import PathLike
    from mlcore.train.fitting import Fit


def resume(fit: Fit, path: PathLike, epochs: int) -> Checkpoint:
    """Takes up the state in the file, if there is one."""
    trainer = fit.trainer
    checkpoint = Checkpoint(path, _fixed_settings(fit) | _changing_settings(fit), trainer._ranks)
    if (saved := checkpoint.load()) is None:
        check_savable(trainer._state())
        return checkpoint
    if (done := len(saved["history"]["loss"])) > epochs:
        raise ValueError(f"{path} has trained for {done} epochs already, which is more than epochs={epochs}")
    parameters = dict(trainer.model.named_parameters())
    for names in saved["groups"][len(trainer.optimizer.param_groups) :]:  # that a callback added
        trainer.optimizer.add_param_group({"params": [parameters[name] for name in names]})
    trainer._load_state(saved["trainer"])
    trainer.max_grad_norm = saved["settings"].get("max_grad_norm", trainer.max_grad_norm)
    changes = {f"augment[{i}]": change for i, change in enumerate(fit.changes)}
    for name, thing in {"model": trainer.model, "loss": trainer.loss, **changes}.items():
        description.restore_settings(name, thing, saved["settings"])
    random.set_state(saved["random"])
    fit.history, fit.best, fit.has_stopped = History(**saved["history"]), saved["best"], saved["stopped"]
    return checkpoint


def save(fit: Fit, checkpoint: Checkpoint) -> None:
    trainer, first = fit.trainer, checkpoint.description
    names = {parameter: name for name, parameter in trainer.model.named_parameters()}
    changed = {key: value for key, value in _changing_settings(fit).items() if value != first.get(key, value)}
    state = {
        "trainer": trainer._state(),
        "groups": [[names.get(p) for p in group["params"]] for group in trainer.optimizer.param_groups],
        "settings": changed,
        "random": random.get_state(),
        "history": asdict(fit.history),
        "best": fit.best,
        "stopped": fit.has_stopped,
    }
    checkpoint.save(state, changed)


def _fixed_settings(fit: Fit) -> dict[str, Any]:
    trainer, data = fit.trainer, fit.batches.describe()
    if not isinstance(fit.batches, ArrayBatches):
        data["x"] = trainer._ranks.gather("describing the shards", data["x"])
    loss_values = list(trainer.loss.buffers()) if isinstance(trainer.loss, Module) else []
    return {
        "the kind of run": "Trainer.fit",
        "precision": trainer.precision,
        "schedule_every": trainer.schedule_every,
        "patience": fit.patience,
        "the seed": random.last_seed(),
        "the loss's values": description.of_data(loss_values),
        "validation": [*map(str, fit.held_out.describe().values())] if fit.held_out else None,
        **data,
    }


def _changing_settings(fit: Fit) -> dict[str, Any]:
    """Those that a callback or the model itself may change."""
    trainer = fit.trainer
    settings = {
        **description.of_object("model", trainer.model),
        **description.of_object("loss", trainer.loss),
        **description.of_optimizer(trainer.optimizer, trainer.scheduler, trainer.model),
        **description.of_augmentations(fit.changes),
        "max_grad_norm": trainer.max_grad_norm and float(trainer.max_grad_norm),
    }
    frozen = [parameter for parameter in trainer.model.parameters() if not parameter.requires_grad]
    if frozen and random.last_seed() is not None:  # without a seed, random ones would differ at each start
        settings["the frozen weights"] = description.of_data(frozen)
    return settings
