"""``python -m pomdp_rl``, for programs that start this one."""

from pomdp_rl.cli.main import main

if __name__ == "__main__":
    main()
