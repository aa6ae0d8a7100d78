"""`lotus unlearn` for a launcher: deepspeed run_unlearn.py --method lotus"""

import sys

from lotus_trainer.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["unlearn", *sys.argv[1:]]))
