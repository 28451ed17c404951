"""The methods that there are."""

from .layered import Layered
from .method import Method
from .paper import Paper

DEFAULT_METHOD: Method = Layered()
# What detection looks for when no method is given, each with its fraction of alpha.
SOUGHT: dict[Method, float] = {DEFAULT_METHOD: 0.95, Paper(): 0.05}
