"""Where things are. `benches/run` sets the variables."""

import os
from pathlib import Path

BENCHES = Path(__file__).resolve().parent.parent
SERVERS = BENCHES.parent / "tests" / "servers"
CACHE = Path(os.environ["WEIR_CACHE"])
WEIR = Path(os.environ["WEIR_BIN"])
