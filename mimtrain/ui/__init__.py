"""Messages, tables and plots."""
