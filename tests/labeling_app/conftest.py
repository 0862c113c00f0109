import pytest
from window_driver import BROWSER_NAMES, Tab, WindowServer, start_browser


@pytest.fixture(scope="module", params=BROWSER_NAMES)
def driver(request):
    with start_browser(request.param) as browser_driver:
        yield browser_driver


@pytest.fixture
def open_tab(driver):
    """A function that opens a URL in a new tab, which is closed after the test."""
    tabs = []

    def create_tab(url):
        tabs.append(Tab(driver, url))
        return tabs[-1]

    yield create_tab
    for tab in tabs:
        tab.close()


@pytest.fixture
def server(tmp_path):
    window_server = WindowServer(tmp_path)
    yield window_server
    window_server.kill()
