"""Lets `python -m contextrec` run the command line."""

from contextrec.cli import main

main()
