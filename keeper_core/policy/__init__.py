"""What a session should get now, and why. Pure: the time is a parameter."""
