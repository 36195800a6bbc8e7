"""The command line from a checkout. Installed, the same program is ``pomdp-rl``."""

from pomdp_rl.cli.main import main

if __name__ == "__main__":
    main()
