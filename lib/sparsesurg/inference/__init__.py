"""Using a trained model on new recordings, with no notebook and no study."""
