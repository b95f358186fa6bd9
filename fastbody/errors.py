"""The errors that fastbody explains to its users."""


class FastbodyError(Exception):
    """A request that cannot be met. The message names the cause, and any cure."""


class UsageError(FastbodyError, ValueError):
    """An argument that makes no sense."""
