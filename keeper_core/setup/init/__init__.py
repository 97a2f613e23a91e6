"""A first config: drafted from the user's choices or from another tool's file, and written once."""
