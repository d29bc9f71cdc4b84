"""Deployments, work pools and schedules."""
