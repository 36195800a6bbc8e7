"""Many runs, here or under SLURM."""
