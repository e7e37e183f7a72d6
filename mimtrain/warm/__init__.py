"""The fork server, which imports a script's libraries once for all ranks. Standard library only."""
