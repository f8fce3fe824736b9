"""The parts of `PhaseRecogniser`."""
