def recognises(data: bytes) -> bool:
    return False
