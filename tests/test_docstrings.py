import doctest
import importlib
import pkgutil

import pytest

import mlcore

MODULES = [
    importlib.import_module(found.name)
    for found in pkgutil.walk_packages(mlcore.__path__, "mlcore.")
    if "._kernels" not in found.name
]
EXAMPLES = [test for module in MODULES for test in doctest.DocTestFinder().find(module) if test.examples]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_the_example_gives_what_it_shows(example):
    assert doctest.DocTestRunner().run(example).failed == 0
