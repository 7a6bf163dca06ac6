from . import datasets as datasets
from . import pl as pl
from . import tl as tl
from . import tracing as tracing
from .cells.estimator import ProMMT as ProMMT
from .errors import InputError as InputError
from .io.counts import read as read
from .version import __version__ as __version__
