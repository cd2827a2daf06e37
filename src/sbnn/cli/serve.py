from sbnn.cli.options import Coverage, ModelIn, Names, option
from sbnn.cli.output import tell
from sbnn.errors import SbnnError, check_coverage, warn


def command(
    model: ModelIn,
    port: int = option("The port; 0 takes any that is free.", None, 8000, min=0, max=65535),
    host: str = option("The address to listen on.", "ADDRESS", "127.0.0.1"),
    allow_host: Names = option("A name by which others reach this machine. Repeatable.", "NAME"),
    coverage: Coverage = 0.9,
) -> None:
    """Serve a model: a page for people, and POST /predict for programs."""
    import socket
    from ipaddress import ip_address

    try:
        import uvicorn

        from sbnn.web.app import create_app
    except ImportError as error:
        advice = "Install its packages with: pip install starlette uvicorn"
        raise SbnnError(f"Serving needs the extra sbnn[web]. {advice}") from error
    from sbnn.loading import load_estimator

    app = create_app(load_estimator(model), check_coverage(coverage), [host, *(allow_host or ())])
    family, shown = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    with socket.create_server((host, port), family=family) as listener:
        # Without this, a reply's body waits 40 ms for the client to acknowledge the headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address, port = listener.getsockname()[:2]
        if not ip_address(address).is_loopback:
            warn(f"There is no log-in: anyone who can reach {host} can use this model.")
        tell(f"Serving {model} at http://{shown}:{port}/ until Ctrl+C.")
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
