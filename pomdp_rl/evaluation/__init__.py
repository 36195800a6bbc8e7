"""Playing episodes with a policy, and what is reported of them."""
