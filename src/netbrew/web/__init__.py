"""The HTTP API. Each module of routes has a `router`, whose class of route checks credentials before all else."""
