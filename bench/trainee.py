"""A training that `bench.scale` times. It says when it is warm, waits for a line, and prints a step's seconds."""

import itertools
import sys
from time import perf_counter

from bench.libraries.mlcore import build
from bench.workloads import LEARNING_RATE, MOMENTUM, WORKLOADS
from mlcore import Trainer, distributed, nn, optim


def main(name: str, steps: int, is_distributed: bool) -> None:
    ranks = distributed.join() if is_distributed else distributed.ALONE
    model, batches = build(WORKLOADS[name]), WORKLOADS[name].batches()
    optimizer = optim.SGD(model.parameters(), LEARNING_RATE, MOMENTUM)
    trainer = Trainer(model, nn.CrossEntropyLoss(), optimizer, distributed=is_distributed)

    def train(count: int) -> float:
        start = perf_counter()
        for batch in itertools.islice(batches, count):
            float(trainer.step(*batch))
        return (perf_counter() - start) / count

    train(2)
    if not ranks.rank:
        print("warm", flush=True)
        input()
    seconds = train(steps)
    if not ranks.rank:
        print(seconds)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3] == "1")
