"""Encoders, temporal networks and heads."""
