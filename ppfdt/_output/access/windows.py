"""Access to files on Windows, by their discretionary access control list (DACL).

Windows ignores the mode that `os.open` is given. A new file inherits its folder's list, unless it
is made with a protected list of its own. Users and groups are named by security identifiers (SID).
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

assert sys.platform == "win32"  # type checkers for other systems stop here

import msvcrt

import pywintypes
import win32api
import win32file
import win32security as security

DACL = security.DACL_SECURITY_INFORMATION
# The system, the administrators and a file's owner can reach it whatever its list says.
UNAVOIDABLE_SIDS = ("S-1-5-18", "S-1-5-32-544", "S-1-3-4")


def open_private(path: str | Path, flags: int) -> int:
    """Open a file for writing as `os.open` does, and leave it to this user alone."""
    with _as_os_error(path):
        if flags & os.O_EXCL or not os.path.exists(path):
            return msvcrt.open_osfhandle(_create_private(path), flags & ~(os.O_CREAT | os.O_EXCL))
        if os.path.isfile(path):
            security.SetFileSecurity(str(path), DACL, _private_descriptor())
    return os.open(path, flags)


def copy_access(source: Path, file: IO[bytes], private: bool) -> None:
    """Let the same people use a file from `open_private` as could use `source`, or only us."""
    if not private:
        # A network share may forbid it. The file then stays private.
        with suppress(PermissionError), _as_os_error(source):
            old = security.GetFileSecurity(str(source), DACL)
            security.SetFileSecurity(str(file.name), DACL, old)  # this inherits nothing anew


def is_shared(file: IO[bytes]) -> bool:
    """Tell whether an open file gives any right to another user."""
    with _as_os_error(file.name):
        handle = msvcrt.get_osfhandle(file.fileno())
        descriptor = security.GetSecurityInfo(handle, security.SE_FILE_OBJECT, DACL)
    entries = descriptor.GetSecurityDescriptorDacl()
    if entries is None:  # as on a FAT drive, where anyone may do anything
        return True
    trusted = (_user_sid(), *UNAVOIDABLE_SIDS)
    for index in range(entries.GetAceCount()):
        (kind, _flags), *_rights, sid = entries.GetAce(index)
        is_allowed = kind != security.ACCESS_DENIED_ACE_TYPE
        if is_allowed and security.ConvertSidToStringSid(sid) not in trusted:
            return True
    return False


def restricting_command(path: Path) -> str:
    """The first step drops what was granted to the file, and the second what it inherits."""
    return (
        f'icacls "{path}" /reset, and then: '
        f'icacls "{path}" /inheritance:r /grant:r "*{_user_sid()}:F"'
    )


def _user_sid() -> str:
    token = security.OpenProcessToken(win32api.GetCurrentProcess(), security.TOKEN_QUERY)
    sid, _attributes = security.GetTokenInformation(token, security.TokenUser)
    return security.ConvertSidToStringSid(sid)


def _private_descriptor() -> Any:
    """A protected (P) list, which allows (A) all access to a file (FA) to this user."""
    return security.ConvertStringSecurityDescriptorToSecurityDescriptor(
        f"D:P(A;;FA;;;{_user_sid()})", security.SDDL_REVISION_1
    )


def _create_private(path: str | Path) -> int:
    """Make a file that has its list from the start, and give its handle."""
    attributes = pywintypes.SECURITY_ATTRIBUTES()
    attributes.SECURITY_DESCRIPTOR = _private_descriptor()
    attributes.bInheritHandle = False
    sharing = win32file.FILE_SHARE_READ | win32file.FILE_SHARE_WRITE  # as Python's own files have
    access = win32file.GENERIC_WRITE | win32file.FILE_GENERIC_READ
    handle = win32file.CreateFileW(
        str(path), access, sharing, attributes, win32file.CREATE_NEW, 0, None
    )
    return handle.Detach()


@contextmanager
def _as_os_error(path: str | Path) -> Iterator[None]:
    """Raise what Python's own calls would, such as FileExistsError."""
    try:
        yield
    except pywintypes.error as error:
        raise OSError(None, error.strerror.rstrip("."), str(path), error.winerror) from None
