"""mlcore, as a user gets it."""

import mlcore
from bench.libraries.sequential import network, plain_loop
from bench.workloads import LEARNING_RATE, MOMENTUM, Batches, Step, Workload
from mlcore import Trainer, device, nn, optim
from mlcore.selftest.runners import TensorRunner

RUNNER = TensorRunner(mlcore)


def describe() -> str:
    return f"mlcore {mlcore.__version__}, {device.instruction_set()}, threads: {mlcore.get_num_threads()}"


def build(workload: Workload) -> nn.Module:
    model: nn.Module = network(nn, workload)
    return model


def batches(workload: Workload) -> Batches:
    return workload.batches()


def training_step(model: nn.Module, compiled: bool) -> Step:
    loss, optimizer = nn.CrossEntropyLoss(), optim.SGD(model.parameters(), LEARNING_RATE, momentum=MOMENTUM)
    if not compiled:
        return plain_loop(lambda x, y: loss(model(x), y), optimizer, mlcore.tensor)
    trainer = Trainer(model, loss, optimizer)
    return lambda x, y: float(trainer.step(x, y))
