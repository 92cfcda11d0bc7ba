from .config import Config as Config
from .config_file import load_config as load_config
from .exporting import export as export
from .importing import import_files as import_files
from .ingestion import decode as decode
from .ingestion import ingest as ingest
from .redaction import Redaction as Redaction
from .server import Collector as Collector
