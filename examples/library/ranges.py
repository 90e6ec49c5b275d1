"""ranges.c in Python. usage: ranges.py CAPTURE BUILD_ID_CACHE"""
import sys

import coretrail

ranges = instructions = 0
for batch in coretrail.open(sys.argv[1], buildid_dir=sys.argv[2]).ranges():
    ranges += len(batch)
    instructions += int(batch["instructions"].sum())
print(ranges, "ranges,", instructions, "instructions")
