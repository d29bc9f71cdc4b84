"""Metadata in a database, and blobs in a store."""
