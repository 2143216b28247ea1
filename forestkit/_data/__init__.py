"""From whatever the user passed to checked arrays and coded features."""
