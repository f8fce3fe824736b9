"""Public data sets, each translated into a study folder."""
