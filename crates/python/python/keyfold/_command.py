import sysconfig
from pathlib import Path


def command() -> Path:
    """The `keyfold` that was installed with this package, or else the one on the PATH."""
    schemes = (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user"))
    for scheme in schemes:
        is_here = Path(__file__).is_relative_to(sysconfig.get_path("platlib", scheme))
        program = Path(sysconfig.get_path("scripts", scheme), "keyfold")
        if is_here and program.is_file():
            return program
    return Path("keyfold")
