"""The commands without a screen. Each has `run(args, config)`; a subcommand also has `add_arguments`."""
