"""One runner for each client, run in that client's environment as `python -m MODULE ITEMS URL [MODE]`.

Each writes results.jsonl. Calibrant needs none: it is run as its command.
"""
