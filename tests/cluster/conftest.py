import os
import secrets

# Given a token, Ray does not create one in the user's home folder.
os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
