"""Writes the dashboards. From the repository's root: python3 -m dashboards.source [FOLDER]"""

import json
import sys
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from . import exporter, outbox, overview, queue

folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent
for module in (overview, queue, outbox, exporter):
    dashboard = module.dashboard().build()
    text = json.dumps(dashboard, cls=JSONEncoder, indent=2, sort_keys=True)
    (folder / f"{dashboard.uid}.json").write_text(text + "\n")
