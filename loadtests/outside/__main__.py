"""Serves the scripted model, the ledger and the phase on one port. It asks for no key."""

import argparse

from aiohttp import web

from .ledger import Ledger
from .model import ScriptedModel
from .phase import Phase


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on")
    parser.add_argument("--port", type=int, default=8080, help="the port to listen on")
    parser.add_argument("--first-token-seconds", type=float, default=0.3, help="the model's wait before a reply")
    parser.add_argument("--token-seconds", type=float, default=0.05, help="its wait before each further word")
    parser.add_argument("--ledger-seconds", type=float, default=0.1, help="the ledger's wait between entry and answer")
    options = parser.parse_args()

    model = ScriptedModel(options.first_token_seconds, options.token_seconds)
    app = web.Application(client_max_size=64 * 2**20)
    app.add_routes([*model.routes(), *Ledger(options.ledger_seconds).routes(), *Phase().routes()])
    web.run_app(
        app,
        host=options.host,
        port=options.port,
        access_log=None,
        print=None,
        handler_cancellation=True,
        shutdown_timeout=0.1,
    )


if __name__ == "__main__":
    main()
