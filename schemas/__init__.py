"""The shapes of everything that netbrew stores or is given."""
