"""A Griffe extension that gives each parameter of a numpydoc group an entry of its own.

Griffe would show the first one's type and default for all the names in ``delta, tau``.
"""

import re

import griffe

SECTION = re.compile(r"(?ms)^Parameters\n-+\n.*?(?=^\w[\w ]*\n-+\n|\Z)")
GROUP = re.compile(r"(?m)^(?P<names>\w+(?:, \w+)+)(?P<rest>(?: :.*)?(?:\n +.*)*)$")


def split_group(group):
    return "\n".join(name + group["rest"] for name in group["names"].split(", "))


class SplitGroups(griffe.Extension):
    def on_instance(self, *, obj, **kwargs):
        if obj.docstring:
            text = obj.docstring.value
            obj.docstring.value = SECTION.sub(lambda part: GROUP.sub(split_group, part[0]), text)
