"""The reconstruction methods' names, in a module that `--help` can import without OpenCV."""

from typing import Literal, get_args

Method = Literal["wiener", "iterative", "conjugate"]
METHODS: tuple[Method, ...] = get_args(Method)
