"""Run folders, and what runs leave in their work dirs. docs/records.md has the format."""
