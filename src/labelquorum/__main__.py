"""`python -m labelquorum` takes the options of `kedro run`, or one of `labelquorum`'s commands."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from labelquorum import cli


def main(args: Sequence[str] | None = None, **kwargs: Any) -> Any:
    args = sys.argv[1:] if args is None else args
    kwargs.setdefault("standalone_mode", not hasattr(sys, "ps1"))  # a prompt must not exit
    if args and (args[0] == "--version" or not args[0].startswith("-")):
        return cli.main(args, **kwargs)
    cli.use_project("conf" if Path("conf/base").is_dir() else str(cli.PACKAGED_CONF))
    from kedro.framework.cli.project import run
    from kedro.framework.project import configure_project

    configure_project("labelquorum")
    run.epilog = f"Or give a command of labelquorum: {', '.join(cli.main.commands)}."
    return run(args, **kwargs)


if __name__ == "__main__":
    main()
