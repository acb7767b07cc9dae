"""Measure what a noise protects, by simulating a release and attacking it."""

from ._report import AuditReport
from ._run import audit

__all__ = ["AuditReport", "audit"]
