"""Our methods. Each is given tensors, and is saved whole."""
