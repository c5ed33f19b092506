"""The scenarios: `main` holds the targets, `wide` looks for surprises at ten times the size."""
