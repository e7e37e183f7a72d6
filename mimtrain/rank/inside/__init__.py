"""What runs inside the script's own process. It imports only modules that Python has loaded anyway."""
