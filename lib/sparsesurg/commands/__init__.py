"""What each subcommand does. The command line imports only the one that is asked for."""
