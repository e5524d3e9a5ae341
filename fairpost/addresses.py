"""Addresses in object stores, which may hold credentials."""


def is_address(name: str) -> bool:
    return name.startswith(("s3://", "gs://"))


def without_secrets(name: str) -> str:
    """An address without the credentials and settings that it may hold."""
    if not is_address(name):
        return name
    return name[:5] + name[5:].partition("?")[0].rpartition("@")[2]
