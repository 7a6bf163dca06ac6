"""What users are told when their input cannot be used."""


class InputError(ValueError):
    """Bad input or usage. The message names the cause and the remedy."""
