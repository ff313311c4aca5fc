"""The bridge to lm-eval. It builds the requests and scores the replies; our backends and store come between.

Importing a module here imports lm-eval, which takes seconds.
"""

import os

# Without this, `datasets` reports each load, even of a local file, to a counter on the network.
os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
os.environ.setdefault("DISABLE_MULTIPROC", "1")  # A fork can hang while torch's threads are running.
