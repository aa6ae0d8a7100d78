import sys

from lotus_trainer.cli.main import main

sys.exit(main())
