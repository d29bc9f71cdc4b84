"""The pages under /ui. They are rendered here, and load nothing but this server's one script."""

from netbrew.web.ui import projects, reports, runs, signing

ROUTERS = (signing.open_router, signing.router, projects.router, runs.router, reports.router)
