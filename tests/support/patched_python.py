"""A craze whose Python differs from ours, in every process that it starts too."""

import sys
import sysconfig
from pathlib import Path

ENTRY = "import sys\nfrom craze.cli.main import main\nsys.exit(main())\n"


def patch_python(world, **modules):
    """Give the world a `craze` that imports these sources first, and return its Python.

    A `sitecustomize` runs at each start. Other files can be added to `world.root / "patches"`.
    """
    patches, folder = world.root / "patches", world.root / "python"
    packages = folder / "lib" / "python{}.{}".format(*sys.version_info) / "site-packages"
    for each in (patches, packages, folder / "bin"):
        each.mkdir(parents=True)
    for name, source in modules.items():
        (patches / f"{name}.py").write_text(source)
    ours = sysconfig.get_path("purelib")
    (packages / "patches.pth").write_text(
        f"import site, sys; site.addsitedir({ours!r}); sys.path.insert(0, {str(patches)!r})\n"
    )
    real, python = Path(sys.executable).resolve(), folder / "bin" / "python"
    (folder / "pyvenv.cfg").write_text(
        f"home = {real.parent}\ninclude-system-site-packages = false\n"
    )
    python.symlink_to(real)
    world.env["CRAZE_STARTER"] = "0"  # This Python would start one of its own.
    world.program("craze", f"#!{python}\n{ENTRY}")
    return python
