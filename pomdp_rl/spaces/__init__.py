"""From any Gymnasium space to named arrays, and back."""
