"""Tables from files, and back."""
