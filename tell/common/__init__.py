"""What every layer uses: errors, files, logs and progress."""

from tell.common.errors import ConfigurationError, DataError, TellError

__all__ = ["ConfigurationError", "DataError", "TellError"]
