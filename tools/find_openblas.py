"""Prints the paths of the OpenBLAS library, those that it needs, and their licence, for the build to ship.

The package is never imported, as that would load the library.
"""

from importlib.metadata import files

for file in files("scipy-openblas32") or ():
    is_library = ".so" in file.suffixes or file.suffix == ".dylib"
    if (is_library and "lib" in file.parts) or file.name == "LICENSE.txt":
        print(file.locate())
