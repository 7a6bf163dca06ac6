"""``python -m neurocensus``."""

from neurocensus.cli import main

if __name__ == "__main__":
    main()
