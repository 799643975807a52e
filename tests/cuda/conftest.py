"""These tests are for `make test-cuda`."""

import os

collect_ignore_glob = [] if os.environ.get("ARRAYX_TEST_DEVICE", "").startswith("cuda") else ["*"]
