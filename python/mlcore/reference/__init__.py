"""Every function of mlcore and its gradient, in plain float64 NumPy. The kernels are checked against these.

`f(...)` has the name and arguments of the public function; a method takes its tensor first, and an operator
has its name in Python's `operator` module (`/` is `div`). `f_gradient(dy, ...)` takes the gradient of the
result and then the same arguments, and returns a tuple with one gradient for each float operand, in order.

>>> import numpy as np
>>> x, w = np.array([[1.0, 2.0]]), np.array([[3.0, 4.0]])
>>> linear(x, w)
array([[11.]])
>>> linear_gradient(np.ones((1, 1)), x, w)
(array([[3., 4.]]), array([[1., 2.]]))
"""

# ruff: noqa: F403
from .activation import *
from .elementwise import *
from .images import *
from .loss import *
from .movement import *
from .norm import *
from .pool import *
from .products import *
from .reduce import *
from .update import *
