"""Rolling a session over, and back."""
