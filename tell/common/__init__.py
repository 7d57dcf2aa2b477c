"""What every layer uses: errors, files, logs and progress."""

from tell.common.errors import ConfigurationError, DataError, TellError
from tell.common.extras import explain_missing_extras

__all__ = ["ConfigurationError", "DataError", "TellError"]

explain_missing_extras()
