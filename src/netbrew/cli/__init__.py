"""The `netbrew` command. A command imports what it needs when it runs, so that `--help` is quick."""

from netbrew.cli.main import main

__all__ = ["main"]
