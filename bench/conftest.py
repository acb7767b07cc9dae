"""Take turns on one thread, and report at the end. A whole run on real tables rewrites the page."""

import pytest
import report
from threadpoolctl import threadpool_limits

TURNS = 3


@pytest.fixture(autouse=True)
def one_thread_for_libraries(benchmark):
    if benchmark.disabled:
        pytest.skip("timing is off")
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session", params=range(TURNS))
def turn(request):
    return request.param


def pytest_terminal_summary(terminalreporter, exitstatus):
    for name, text in report.tables().items():
        terminalreporter.write_line(f"\n{name}\n{text}")
    for line in report.shortfalls():
        terminalreporter.write_line(line, yellow=True)
    if exitstatus == 0 and report.is_whole() and not terminalreporter.stats.get("deselected"):
        report.write_page()
