"""One module for each subcommand of `hopspec`."""
