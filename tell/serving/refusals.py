"""Every error leaves the server in one shape: a status, and a sentence under `error`."""

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from tell.common.errors import DataError
from tell.common.files import well_formed
from tell.common.limits import LimitError

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}


class Refusal(HTTPException):
    def __init__(self, status: int, reason: object) -> None:
        super().__init__(status, f"{well_formed(str(reason)).rstrip('.')}.", _HEADERS.get(status))


def refusal_of(error: DataError, mend: str = "") -> Refusal:
    status = 413 if isinstance(error, LimitError) else 422
    return Refusal(status, f"{str(error).rstrip('.')}. {mend}".strip())


def response_for(error: HTTPException) -> JSONResponse:
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)
