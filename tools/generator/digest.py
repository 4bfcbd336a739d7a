"""Writes the C function that gives the digest of the package's sources: `python -m generator.digest OUT`."""

import hashlib
import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[2] / "pyort"


def digest_of(package: Path) -> str:
    """It is the same wherever the sources lie, so a cache serves every installation of one release."""
    digest = hashlib.blake2b(digest_size=16)
    for path in sorted(path for pattern in ("*.py", "kernels/**/*.[ch]") for path in package.rglob(pattern)):
        content = path.read_bytes()
        digest.update(f"{path.relative_to(package)} {len(content)}\n".encode() + content)
    return digest.hexdigest()


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(f'const char *build_digest(void) {{ return "{digest_of(PACKAGE)}"; }}\n')
