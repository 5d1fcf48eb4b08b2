"""Prints each component that a process can load, with its version and keys. To pin them anew:

python tests/formats/components.py > tests/formats/components.txt
"""

from contextrec.core.stored import BY_TAG
from contextrec.storage.components import register_components

if __name__ == "__main__":
    register_components()
    for tag, component in sorted(BY_TAG.items()):
        keys = sorted(component.keys_by_field().values())
        print(" ".join([tag, f"v{component.version}", *keys]))
