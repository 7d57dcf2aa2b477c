"""Runs the app until it is told to stop."""

import logging
import socket

import uvicorn

from tell.common.errors import summary_of
from tell.serving.access import Access
from tell.serving.app import create_app
from tell.serving.service import Service

logger = logging.getLogger(__name__)

_SECONDS_TO_FINISH = 30


class Server(uvicorn.Server):
    def __init__(self, service: Service, access: Access) -> None:
        uvicorn_logger = logging.getLogger("uvicorn.error")
        uvicorn_logger.handlers, uvicorn_logger.propagate = [_Forward()], False
        config = uvicorn.Config(
            create_app(service, access),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
        super().__init__(config)
        self._batcher = service.batcher

    def run_on(self, listener: socket.socket) -> None:
        """Until Ctrl-C, or until another thread sets `should_exit`. The batch in hand is still answered."""
        try:
            self.run([listener])
        except KeyboardInterrupt:
            pass  # uvicorn raises the signal again once it has stopped
        finally:
            self._batcher.close()
            self._batcher.join()  # torch aborts the process if Python exits under it

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._batcher.close()
        await super().shutdown(sockets)


class _Forward(logging.Handler):
    """Uvicorn's warnings as ours, without their tracebacks."""

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info and record.exc_info[1]
        is_worth_saying = record.levelno >= logging.WARNING and (not error or isinstance(error, Exception))
        cause = f": {summary_of(error)}" if error else ""
        logger.log(
            logging.WARNING if is_worth_saying else logging.DEBUG, "%s%s", record.getMessage().strip(), cause
        )
