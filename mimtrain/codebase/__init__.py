"""Finding a codebase and reading how it wants to be started. Nothing of it is ever imported."""
