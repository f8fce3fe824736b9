"""What people mark: the editors, and the only code that writes their marks into a study."""
