"""Use the installed command as a new user would. Run this in an empty folder."""

import csv
import re
import signal
import subprocess
import sysconfig
import threading
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import ProxyHandler, build_opener

COMMAND = Path(sysconfig.get_path("scripts"), "skbayes-al")
TRUTH = {str(i): "low" if i % 2 else "high" for i in range(100)}


def run(arguments):
    return subprocess.check_output([COMMAND, *arguments.split()], text=True)


def read_labels(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return {row["id"]: row["label"] for row in csv.DictReader(file)}


def write_table(path, rows):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows(rows)


def check_experiments():
    assert "random sampling's best" in run("run demo --steps 3 --repeats 2 --jobs 1")
    assert Path("runs/demo/curves.png").stat().st_size
    run("run digits --steps 1 --repeats 1 --epochs 5 --strategy bald --jobs 1")


def check_labelling():
    rows = [(i, 5 * (TRUTH[i] == "high") + int(i) * 37 % 101 / 101) for i in TRUTH]
    write_table("table.csv", [("id", "size"), *rows])
    run("suggest table.csv -n 10")
    asked = read_labels("next.csv")
    write_table("given.csv", [("id", "label"), *((i, TRUTH[i]) for i in asked)])
    run("predict table.csv --labels given.csv")
    assert read_labels("predictions.csv") == TRUTH


def check_page():
    fetch = build_opener(ProxyHandler({})).open
    command = [COMMAND, "label", "table.csv", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        timeout = threading.Timer(120, server.kill)
        timeout.start()
        try:
            address = next(x for x in server.stdout if x.startswith("http://127.0.0.1"))
            page = fetch(address.strip()).read().decode()
            files = re.findall(r'"(static/[^"]+)"', page)
            assert "static/main.js" in files
            for name in files:  # it grows, by the modules that each script imports
                content = fetch(urljoin(address, name)).read().decode()
                imports = re.findall(r'from "\./([^"]+)"', content)
                files += {f"static/{module}" for module in imports} - set(files)
        finally:
            server.send_signal(signal.SIGTERM)
            server.communicate()
            timeout.cancel()
    assert server.returncode == 0, server.returncode


if __name__ == "__main__":
    installed = Path(find_spec("skbayes_al").origin)
    assert installed.is_relative_to(sysconfig.get_path("purelib")), installed
    check_experiments()
    check_labelling()
    check_page()
