"""What several screens are made of. Widgets show what they are given, and change nothing."""
