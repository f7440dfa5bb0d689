"""Learning from fallible sources of labels, beside a few true ones."""
