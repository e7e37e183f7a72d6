"""Writes as many megabytes of 100-byte lines as its argument says."""

import sys

for _ in range(int(sys.argv[1])):
    sys.stdout.buffer.write((b"x" * 99 + b"\n") * 10_000)
