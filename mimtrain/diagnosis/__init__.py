"""From what an attempt left to a verdict. Pure functions: nothing here looks at a process or a file."""
