"""How long work tells the user what it is doing: to a submission's log, or to the terminal."""

from collections.abc import Callable

Say = Callable[[str], None]
