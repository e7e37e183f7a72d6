"""Train someone else's codebase by name."""

__version__ = "0.1.0"
__all__ = ["gridsearch", "install", "rerun", "resume", "run", "runs", "show", "test", "train", "tune"]

# Loaded on first use: every rank's keeper imports this package too.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from .api import gridsearch, install, rerun, resume, run, runs, show, test, train, tune
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'mimtrain' has no attribute {name!r}")
        from . import api

        return getattr(api, name)

    def __dir__():
        return [*__all__, "__version__"]
