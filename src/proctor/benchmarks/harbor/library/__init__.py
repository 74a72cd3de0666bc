"""The code that imports Harbor. Importing this package first keeps Harbor and LiteLLM offline."""

import logging
import os

os.environ["HARBOR_TELEMETRY"] = "0"
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
os.environ["LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"] = "True"
os.environ["LITELLM_MODE"] = "PRODUCTION"  # Otherwise it loads any .env file that it finds.

# Harbor logs each failure that it catches. Proctor reports the one that matters.
logging.getLogger("harbor").propagate = False
logging.getLogger("harbor").addHandler(logging.NullHandler())
