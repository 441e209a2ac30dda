"""What the agents here share: a tool that always fails, and their command line."""

import sys

PROMPT = "Fetch the invoice INV-1."
VARIANT = sys.argv[1].split()


def fail(error: type[Exception]) -> str:
    with open("runs.txt", "a") as runs:
        runs.write("ran\n")
    raise error("invoice service: timeout")
