"""The dashboard's screens, tabs and dialogs, each with its stylesheet."""
