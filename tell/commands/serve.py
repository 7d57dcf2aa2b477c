"""Serve a web page and a JSON API that caption photos."""

import argparse
import os
import sys

from tell.commands.captioning import MODEL_HELP, add_model_options, loaded
from tell.commands.options import CommandResult, positive_int
from tell.common.limits import IMAGE_PIXELS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", metavar="MODEL", default="default", help=MODEL_HELP)
    add("--port", type=_port, default=8000, metavar="N", help="0 picks a free one (default: %(default)s)")
    add(
        "--host",
        default="127.0.0.1",
        metavar="ADDRESS",
        help="where to listen. Off loopback, the API asks for a token (default: %(default)s)",
    )
    add(
        "--server-name",
        action="append",
        default=[],
        metavar="NAME",
        help="a further host name by which users reach this server, as through a proxy. The API then "
        "asks for a token (can be repeated)",
    )
    add(
        "--allow-host",
        action="append",
        default=[],
        metavar="HOST",
        help="a host or network that is not public, but may be fetched from (can be repeated)",
    )
    for flag, default, meaning in (
        ("--max-requests", 32, "requests taken at once, past which the answer is 503"),
        ("--max-megabytes", 100, "of a request, and of each photo that is fetched"),
        ("--max-download-megabytes", 2000, "of the approved photos in one download"),
        ("--max-megapixels", IMAGE_PIXELS.most // 10**6, "of each photo, to allow fewer"),
    ):
        add(flag, type=positive_int, default=default, metavar="N", help=f"{meaning} (default: {default})")
    add_model_options(parser)


def run(arguments: argparse.Namespace) -> CommandResult:
    from tell.serving.guard import TOKEN_VARIABLE, Access, Limits, listen, url_of

    limits = Limits(
        requests=arguments.max_requests,
        bytes=arguments.max_megabytes * 10**6,
        pixels=min(arguments.max_megapixels * 10**6, IMAGE_PIXELS.most),
        download_bytes=arguments.max_download_megabytes * 10**6,
    )
    with listen(arguments.host, arguments.port) as listener:
        address, port = listener.getsockname()[:2]
        given_token = os.environ.get(TOKEN_VARIABLE)
        access = Access.for_address(address, arguments.server_name, given_token)

        from tell.serving.app import Server
        from tell.serving.service import Service, make_fetcher

        with make_fetcher(arguments.allow_host) as fetcher, loaded(arguments) as model:
            service = Service(model, fetcher, limits)
            service.warm_up()
            url = url_of(address, port)
            # The operator's own token stays out of the log. Printed, since --quiet must not hide the link.
            link = f"{url}#token={access.token}" if access.token and not given_token else url
            print(f"Serving at {link} (Ctrl-C stops it)", file=sys.stderr, flush=True)
            Server(service, access).run_on(listener)
    count = service.batcher.answered
    return CommandResult(
        {"url": url, "photos": count}, f"Stopped, after {count:,} photo{'s' * (count != 1)}."
    )


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"expected a port from 0 to 65535, but got '{text}'")
    return int(text)
