"""The `lotus` command, a file for each subcommand."""
