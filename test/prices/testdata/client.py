"""Reports each reply of a file through the Python client, in a session of its own."""

import json
import sys

import doomstop

client = doomstop.Client()
with open(sys.argv[1]) as file:
    for index, case in enumerate(json.load(file)):
        session = client.session(f"python-{index}")
        session.step()
        session.usage(case["reply"])
client.flush(60)
client.close()
