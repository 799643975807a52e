"""`python -m arrayx` prints what a bug report needs."""

import platform

import arrayx
from arrayx._ffi import lib
from arrayx.backend import KINDS
from arrayx.devices import CPUS, META, accelerators


def main() -> None:
    found = [device for kind in KINDS for device in accelerators(kind)[0]]
    names = {str(d): d._found.name + ", without float64" * (not d._has_float64) for d in found}
    facts = {
        "arrayx": f"{arrayx.__version__} (Array API {arrayx.__array_api_version__})",
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "devices": f"{', '.join(map(str, (*CPUS, *found, META)))} (default: {arrayx.get_default_device()})",
        **names,
        **{kind: reason for kind in KINDS if (reason := accelerators(kind)[1])},
        "instruction set": f"{lib.ax_isa_name()} (available: {', '.join(lib.ax_available_isas().split())})",
        "threads": arrayx.get_num_threads(),
        "BLAS": lib.ax_blas_description(),
    }
    for name, value in facts.items():
        print(f"{name + ':':17}{value}")


if __name__ == "__main__":
    main()
