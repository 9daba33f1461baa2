"""read_flamegraph.py FILE: prints each box's depth, left edge, width, kind of colour and title."""
import sys
import xml.etree.ElementTree as tree

for box in tree.parse(sys.argv[1]).findall("{*}svg/{*}svg"):
    red, _, blue = bytes.fromhex(box.find("{*}rect").get("fill")[1:])
    colour = "grey" if abs(red - blue) < 16 else "warm" if red > blue else "cold"
    left, width = (round(float(box.get(key).rstrip("%"))) for key in ["x", "width"])
    depth = int(box.get("y")) // int(box.get("height"))
    print(depth, left, width, colour, box.find("{*}title").text.splitlines()[0])
