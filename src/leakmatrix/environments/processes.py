from leakmatrix.programs import CommandFailed, call
from leakmatrix.secret import mask as without_passwords

__all__ = ["CommandFailed", "call", "without_passwords"]
