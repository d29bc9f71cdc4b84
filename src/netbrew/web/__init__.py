"""The HTTP API. Each module of routes has a `router`, which `app.py` mounts behind the check of credentials."""
