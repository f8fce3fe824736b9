"""What makes the same code quick on each kind of hardware. It changes no method."""
