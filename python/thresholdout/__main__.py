"""Run the command line with `python -m thresholdout`."""

from .cli import main

main()
