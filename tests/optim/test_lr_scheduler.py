import json
import math
from functools import partial

import pytest

import mlcore
from mlcore import nn, optim
from mlcore.optim import lr_scheduler
from mlcore.optim.lr_scheduler import CosineAnnealingLR, LRScheduler, MultiStepLR, OneCycleLR, StepLR

STEPS = 20
SCHEDULES = [
    ("StepLR", {"step_size": 3}),
    ("StepLR", {"step_size": 1, "gamma": 0.9}),
    ("MultiStepLR", {"milestones": [9, 0, 4, 4], "gamma": 0.5}),
    ("CosineAnnealingLR", {"T_max": STEPS}),
    ("CosineAnnealingLR", {"T_max": 4, "eta_min": 0.01}),
    ("CosineAnnealingLR", {"T_max": 1}),
    ("OneCycleLR", {"max_lr": 0.4, "total_steps": STEPS}),
    ("OneCycleLR", {"max_lr": 0.4, "total_steps": STEPS, "pct_start": 0.02}),
    ("OneCycleLR", {"max_lr": [0.4, 2.0], "epochs": 3, "steps_per_epoch": 7, "max_momentum": [0.9, 0.99]}),
    ("OneCycleLR", {"max_lr": 1.0, "total_steps": 23, "three_phase": True, "anneal_strategy": "linear"}),
    ("OneCycleLR", {"max_lr": 1.0, "total_steps": STEPS, "cycle_momentum": False, "div_factor": 3}),
]


def sgd():
    return optim.SGD([nn.Parameter(mlcore.zeros(1))], lr=1.0)


def two_groups(library=mlcore, kind="SGD"):
    groups = [{"params": [library.nn.Parameter(library.zeros(1))], "lr": lr} for lr in (1.0, 0.3)]
    return getattr(library.optim, kind)(groups, lr=1.0)


def settings(optimizer):
    return [
        value
        for group in optimizer.param_groups
        for value in (group["lr"], *(group["betas"] if "betas" in group else [group["momentum"]]))
    ]


def trace(steps, *schedulers):
    """The optimizer's rates and momenta after each step, in one flat list."""
    values = []
    for _ in range(steps):
        for scheduler in schedulers:
            scheduler.step()
        values += settings(schedulers[0].optimizer)
    return values


def rates(scheduler, count):
    """The first group's rate at the start and after each of `count - 1` steps."""
    return scheduler.get_last_lr() + trace(count - 1, scheduler)[::2]


def test_step():
    assert rates(StepLR(sgd(), 2, gamma=0.5), 6) == [1, 1, 0.5, 0.5, 0.25, 0.25]


def test_multi_step_counts_a_repeated_milestone_twice():
    assert rates(MultiStepLR(sgd(), [3, 1, 3], gamma=0.5), 5) == [1, 0.5, 0.5, 0.125, 0.125]


def test_cosine_falls_and_comes_back():
    expected = [0.2 + 0.4 * (1 + math.cos(math.pi * epoch / 3)) for epoch in range(14)]
    assert rates(CosineAnnealingLR(sgd(), 3, eta_min=0.2), 14) == pytest.approx(expected)


def test_one_cycle_moves_rate_and_momentum_in_opposite_directions():
    optimizer = sgd()
    scheduler = OneCycleLR(optimizer, 1.0, total_steps=5, pct_start=0.6, div_factor=10, final_div_factor=10)
    values = settings(optimizer) + trace(4, scheduler)
    assert values[::2] == pytest.approx([0.1, 0.55, 1, 0.505, 0.01])
    assert values[1::2] == pytest.approx([0.95, 0.9, 0.85, 0.9, 0.95])


def test_one_cycle_moves_only_the_first_beta():
    optimizer = two_groups(kind="Adam")
    OneCycleLR(optimizer, 1.0, total_steps=20)
    assert optimizer.param_groups[0]["betas"] == pytest.approx((0.95, 0.999))


def test_one_cycle_refuses_to_run_past_its_end():
    scheduler = OneCycleLR(sgd(), 1.0, total_steps=5)
    trace(5, scheduler)
    state = scheduler.state_dict()
    with pytest.raises(ValueError, match="total_steps=5"):
        scheduler.step()
    assert scheduler.state_dict() == state


def test_a_rate_set_by_hand_is_kept():
    scheduler = StepLR(sgd(), 2, gamma=0.5)
    scheduler.optimizer.param_groups[0]["lr"] = 8.0
    assert trace(2, scheduler)[::2] == [8, 4]
    assert scheduler.get_last_lr() == [4]


def test_a_subclass_needs_only_get_lr():
    class Harmonic(LRScheduler):
        def get_lr(self):
            return [lr / (1 + self.last_epoch) for lr in self.base_lrs]

    assert rates(Harmonic(sgd()), 3) == [1, 1 / 2, 1 / 3]


@pytest.mark.parametrize(("name", "options"), SCHEDULES)
def test_resuming_from_saved_state_changes_nothing(name, options):
    unbroken, resumed = (getattr(lr_scheduler, name)(two_groups(), **options) for _ in range(2))
    trace(7, unbroken)
    resumed.load_state_dict(json.loads(json.dumps(unbroken.state_dict())))
    resumed.optimizer.load_state_dict(unbroken.optimizer.state_dict())
    assert resumed.get_last_lr() == unbroken.get_last_lr()
    assert trace(10, resumed) == trace(10, unbroken)


@pytest.mark.parametrize(
    ("make_other", "message"),
    [
        (
            lambda: CosineAnnealingLR(sgd(), 5),
            r"missing \['gamma', 'step_size'\], extra \['T_max', 'eta_min'\]",
        ),
        (lambda: StepLR(two_groups(), 5), "2 values but the optimizer has 1"),
    ],
)
def test_state_that_does_not_fit_is_not_loaded(make_other, message):
    scheduler = StepLR(sgd(), 2)
    state = scheduler.state_dict()
    with pytest.raises(ValueError, match=message):
        scheduler.load_state_dict(make_other().state_dict())
    assert scheduler.state_dict() == state


CYCLE = {"max_lr": 1.0, "total_steps": 10}


@pytest.mark.parametrize(
    ("schedule", "options", "message"),
    [
        (StepLR, {"step_size": 0}, "step_size.*0"),
        (StepLR, {"step_size": 1.5}, "step_size.*1.5"),
        (StepLR, {"step_size": 1, "gamma": -1}, "gamma.*-1"),
        (StepLR, {"step_size": 1, "last_epoch": -2}, "last_epoch.*-2"),
        (MultiStepLR, {"milestones": [2, -1]}, "milestones.*-1"),
        (CosineAnnealingLR, {"T_max": 0}, "T_max.*0"),
        (CosineAnnealingLR, {"T_max": 1, "eta_min": math.nan}, "eta_min.*nan"),
        (OneCycleLR, {"max_lr": 1.0, "epochs": 3}, "both epochs and steps_per_epoch"),
        (OneCycleLR, {"max_lr": 1.0, "epochs": -3, "steps_per_epoch": -3}, "epochs.*-3"),
        (OneCycleLR, CYCLE | {"total_steps": 0}, "total_steps.*0"),
        (OneCycleLR, CYCLE | {"max_lr": -1.0}, "max_lr.*-1"),
        (OneCycleLR, CYCLE | {"max_lr": [1.0]}, "max_lr has 1 values"),
        (OneCycleLR, CYCLE | {"pct_start": 0.0}, "pct_start"),
        (OneCycleLR, CYCLE | {"pct_start": 1.0}, "pct_start"),
        (OneCycleLR, CYCLE | {"pct_start": 0.1}, "phase of no length"),
        (OneCycleLR, CYCLE | {"pct_start": 0.7, "three_phase": True}, "phase of no length"),
        (OneCycleLR, CYCLE | {"anneal_strategy": "exp"}, "anneal_strategy.*exp"),
        (OneCycleLR, CYCLE | {"div_factor": 0}, "div_factor.*0"),
        (OneCycleLR, CYCLE | {"max_momentum": 1.0}, "max_momentum.*1.0"),
    ],
)
def test_a_setting_out_of_range_is_refused_and_leaves_the_optimizer_alone(schedule, options, message):
    optimizer = two_groups(kind="Adam")
    before = settings(optimizer)
    with pytest.raises(ValueError, match=message):
        schedule(optimizer, **options)
    assert settings(optimizer) == before
    assert "initial_lr" not in optimizer.param_groups[0]


def test_only_an_optimizer_can_be_scheduled():
    with pytest.raises(TypeError, match="got list"):
        StepLR([], 1)


def test_last_epoch_needs_the_optimizers_state():
    with pytest.raises(KeyError, match="initial_lr"):
        StepLR(sgd(), 1, last_epoch=3)


def plainly(make, optimizer, schedules):
    scheduler = make(optimizer)
    return settings(optimizer) + trace(STEPS, scheduler) + scheduler.get_last_lr()


def chained(make, optimizer, schedules):
    return trace(STEPS, make(optimizer), schedules.StepLR(optimizer, 4, gamma=0.7))


def set_by_hand(make, optimizer, schedules):
    scheduler = make(optimizer)
    trace(2, scheduler)
    optimizer.param_groups[1]["lr"] = 0.77
    return trace(10, scheduler)


def from_last_epoch(make, optimizer, schedules):
    trace(5, make(optimizer))
    return trace(10, make(optimizer, last_epoch=5))


@pytest.mark.filterwarnings("ignore:Detected call of")  # no optimizer step is taken
@pytest.mark.parametrize("use", [plainly, chained, set_by_hand, from_last_epoch])
@pytest.mark.parametrize("kind", ["SGD", "Adam"])
@pytest.mark.parametrize(("name", "options"), SCHEDULES)
def test_values_are_pytorchs(name, options, kind, use):
    torch = pytest.importorskip("torch")

    def values(library, schedules):
        return use(partial(getattr(schedules, name), **options), two_groups(library, kind), schedules)

    assert values(mlcore, lr_scheduler) == pytest.approx(values(torch, torch.optim.lr_scheduler), rel=1e-9)
