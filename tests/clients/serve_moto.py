"""moto's DynamoDB at HOST PORT, on one thread: on several, its transactions are not atomic."""

import importlib
import sys

# By name, so that checking the types needs neither package.
app = importlib.import_module("moto.server").create_backend_app("dynamodb")
importlib.import_module("werkzeug.serving").run_simple(sys.argv[1], int(sys.argv[2]), app, threaded=False)
