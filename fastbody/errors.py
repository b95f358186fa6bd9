"""The errors that fastbody explains to its users."""


class FastbodyError(Exception):
    """A request that cannot be met. The message names the cause and, where there is one, the cure."""


class UsageError(FastbodyError, ValueError):
    """An argument that makes no sense."""
