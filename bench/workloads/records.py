"""records.py TURNS: encodes, searches, compresses and decodes a list of records."""

import json
import re
import sys
import zlib


def turn() -> None:
    text = json.dumps([{"n": n, "s": str(n) * 3} for n in range(2000)])
    sorted(re.findall(r"\d+", text))
    json.loads(zlib.decompress(zlib.compress(text.encode())))


for _ in range(int(sys.argv[1])):
    turn()
