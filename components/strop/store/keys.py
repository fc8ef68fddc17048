from hashlib import blake2b


def key(*parts: object) -> int:
    """A 64-bit id made from content, so that storing the same thing twice finds the same row."""
    digest = blake2b("\0".join(map(str, parts)).encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
