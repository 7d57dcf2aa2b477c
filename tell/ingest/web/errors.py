"""Why something could not be fetched."""

from tell.common.errors import TellError


class FetchError(TellError):
    """`status` is the HTTP status, where the server gave one. `temporary` means that a later try may work."""

    def __init__(self, message: str, status: int | None = None, temporary: bool = False) -> None:
        super().__init__(message)
        self.status, self.temporary = status, temporary


class RefusedAddressError(FetchError):
    """The host is not a public one, and nobody has allowed it."""


class RobotsError(FetchError):
    """The site's robots.txt rules the address out."""


class UnreachableError(FetchError):
    """The whole site fails, so its other addresses would too."""
