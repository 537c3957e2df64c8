"""One module for each subcommand.

Modules that need torch are imported inside the commands, so that `--help` and `models` run without it.
"""
