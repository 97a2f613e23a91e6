"""One module for each command. Each has `run(args, config)`; a subcommand also has `add_arguments`."""
