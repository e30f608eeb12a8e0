"""The settings for a store other than the gateway's folder."""

import secrets

from .messages import Json
from .rig import Rig, free_port
from .tokens import Key


def redis(rig: Rig) -> Json:
    """Starts a Redis on the load's core. Its CPU time is not counted."""
    folder, port = rig.folder("redis"), free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--dir", folder, "--save", ""]
    rig.start(command, folder / "output.log").wait_for_port(port)
    (folder / "secret.key").write_text(secrets.token_urlsafe(32))
    return {
        "state": {"redis": f"redis://127.0.0.1:{port}"},
        "signing_key": str(Key("ES256", folder / "signing.key").path),
        "secret_key": {"file": str(folder / "secret.key")},
    }
