from . import archive as archive
from . import miner as miner
from .archive import Stored as Stored
from .miner import mine as mine
from .ranker import Quality as Quality
from .signals import QUOTE as QUOTE
from .signals import is_error as is_error
