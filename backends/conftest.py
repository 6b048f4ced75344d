"""The backends' tests run sweep-runner as its own tests do."""

from sweeps.tests.conftest import run

__all__ = ["run"]
