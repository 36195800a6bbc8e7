"""Read stored runs, and compare them."""
