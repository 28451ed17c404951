"""The methods that there are."""

from .layered import Layered
from .method import Method
from .paper import Paper

DEFAULT_METHOD: Method = Layered()
# What detection looks for when no method is given, each with its weight in the division of alpha.
SOUGHT: dict[Method, float] = {DEFAULT_METHOD: 19, Paper(): 1}
