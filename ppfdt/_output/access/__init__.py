"""Who may use a file. Unix says so in a file's mode, and Windows in its access control list.

`open_private` is an opener for `open`, whose file is for its owner alone from the first byte.
`copy_access` lets a new file take an old one's place. `is_shared` tells whether other users can
reach a file, and `restricting_command` is what its owner can type to stop that.
"""

import sys

if sys.platform == "win32":
    from .windows import copy_access, is_shared, open_private, restricting_command
else:
    from .unix import copy_access, is_shared, open_private, restricting_command

__all__ = ["copy_access", "is_shared", "open_private", "restricting_command"]
