from .importing import import_counts as import_counts
from .reading import read as read
