import re
import shlex
import sys
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import psutil
from support import wait_until, write_disc_sample
from window_driver import WindowServer

BLOCKING_BROWSER = """
import os, time
os.close(1)
os.close(2)
open("started", "w")
while os.path.exists("started"):
    time.sleep(0.1)
"""


def get_status_code(url, **headers):
    try:
        with urlopen(Request(url, headers=headers), timeout=120) as response:
            return response.status
    except HTTPError as error:
        return error.code


def test_server_starts_beside_a_blocking_browser_and_accepts_only_authenticated_same_origin_requests(tmp_path):
    write_disc_sample(tmp_path / "in", "a", 1)
    (tmp_path / "browser.py").write_text(BLOCKING_BROWSER)
    server = WindowServer(tmp_path)
    try:
        login_url = server.start(env={"BROWSER": f"{shlex.quote(sys.executable)} browser.py %s"})
        wait_until((tmp_path / "started").exists, server.process)
        base_url, token = re.fullmatch(r"(.*)/\?token=(.*)", login_url).groups()
        cookie = f"dgwseg_{base_url.rpartition(':')[2]}={token}"
        assert get_status_code(login_url) == 200
        for path in ("/", "/images/0", "/images/0/thumbnail", "/web/vendor/LICENSES.txt", "/audit/"):
            assert get_status_code(base_url + path, Cookie=cookie) == 200
            assert get_status_code(base_url + path) == 403
        assert get_status_code(f"{base_url}/?token=%C3%A9") == 403
        assert get_status_code(login_url, Origin="http://127.0.0.1:1") == 403
        assert get_status_code(login_url, Host="elsewhere.test") == 403
        assert get_status_code(base_url, Cookie=cookie, **{"Sec-Fetch-Site": "same-site"}) == 403
        for path in ("/project/images.csv", "/report/images.csv", "/images/1", "/images/0/tiles/v/0/1/0"):
            assert get_status_code(base_url + path, Cookie=cookie) == 404
        connections = psutil.Process(server.process.pid).net_connections()
        assert {connection.laddr.ip for connection in connections if connection.status == "LISTEN"} == {"127.0.0.1"}
    finally:
        (tmp_path / "started").unlink(missing_ok=True)
        server.kill()
