"""`mmtkit serve`."""

import ipaddress
import socket
from contextlib import suppress
from typing import Any

import click

import mmtkit.serve
from mmtkit.core.commands import (
    device_option,
    language_options,
    only_errors_from,
    refuse_unused,
    translator_options,
    user_module_option,
)
from mmtkit.core.errors import InputError, MmtkitError
from mmtkit.core.languages import same_language
from mmtkit.core.plugins import import_extra
from mmtkit.serve.limits import MAX_CONNECTIONS


@click.command()
@click.argument("names", metavar="MODEL...", nargs=-1, required=True)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    help="0 takes any that is free.",
)
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. With 0.0.0.0, anyone on your network can use the models.",
)
@click.option("--examples", metavar="PREFIX", help="A corpus whose first lines the page offers.")
@click.option("--image-dir", metavar="DIR", help="With --examples: the folder of its pictures.")
@language_options
@translator_options
@click.option("--beam", type=int, help="Default: each model's own.")
@user_module_option
@device_option
def serve(
    names: tuple[str, ...],
    port: int,
    host: str,
    examples: str | None,
    image_dir: str | None,
    **options: Any,
) -> None:
    """Try models in a browser, side by side, and translate over HTTP.

    \b
    mmtkit serve text-model gated-model --examples data/val --image-dir photos
    """
    from mmtkit.models.cli.opening import open_translator  # --help can do without torch

    for module in ("fastapi", "python_multipart"):
        import_extra(module, "serve")
    uvicorn = import_extra("uvicorn", "serve")
    if examples is None:
        refuse_unused("without --examples", "image_dir")
    # The models' notices quote their input, and clients' sentences do not belong in a log.
    click.get_current_context().with_resource(only_errors_from("mmtkit.models"))
    with _listen(host, port) as listener:
        models = {name: open_translator(name, has_images=True, **options) for name in names}
        src = models[names[0]].src
        if others := [name for name in names if not same_language(models[name].src, src)]:
            raise InputError(f"{names[0]} reads {src}, and {others[0]} does not. Serve them apart.")
        offered = mmtkit.serve.read_examples(examples, src, image_dir) if examples else []
        address, port = listener.getsockname()[:2]
        is_loopback = ipaddress.ip_address(address).is_loopback
        hosts = {"localhost", host.lower(), address} if is_loopback else None
        app = mmtkit.serve.make_app(models, offered, hosts)
        if not is_loopback:
            click.echo("Anyone who can reach this address can use the models.", err=True)
        shown = f"[{address}]" if ":" in address else address
        click.echo(f"Open http://{shown}:{port} in a browser. Ctrl+C stops the server.")
        config = uvicorn.Config(app, log_level="warning", limit_concurrency=MAX_CONNECTIONS)
        with suppress(KeyboardInterrupt):  # the usual way to stop it
            uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    """Before the models load, so that a port that is taken is refused at once."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise MmtkitError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. "
            "Choose another --port or --host."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or answers wait 40 ms
    return listener
