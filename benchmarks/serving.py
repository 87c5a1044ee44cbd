"""One client against sixteen, what batching costs a lone request, and memory over many.

python benchmarks/serving.py MODEL SENTENCES   # a text-only model, and a file of its sources
"""

import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from itertools import cycle, islice
from urllib.parse import urlencode

import psutil

from mmtkit import models
from mmtkit.core import read_lines

CLIENTS, LONE_REQUESTS, ROUNDS, REQUESTS_A_ROUND = 16, 200, 5, 1000
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def client(port: int, sentences: list[str]) -> list[float]:
    """The seconds that each request took."""
    connection, seconds = HTTPConnection("127.0.0.1", port), []
    for sentence in sentences:
        began = time.perf_counter()
        connection.request("POST", "/translate", urlencode({"text": sentence}).encode(), FORM)
        response = connection.getresponse()
        response.read()
        assert response.status == 200
        seconds.append(time.perf_counter() - began)
    return seconds


def lone_and_direct(
    port: int, folder: str, sentences: list[str]
) -> tuple[list[float], list[float]]:
    """Each sentence's seconds over HTTP, and in Python. They take turns, since speeds drift."""
    model, served, called = models.load(folder), [], []
    model.translate(sentences[:1])
    for sentence in sentences:
        served += client(port, [sentence])
        began = time.perf_counter()
        model.translate([sentence])
        called.append(time.perf_counter() - began)
    return served, called


def main(folder: str, path: str) -> None:
    sentences = list(islice(cycle(read_lines(path)), REQUESTS_A_ROUND))
    command = [sys.executable, "-m", "mmtkit", "serve", folder, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.findall(r":(\d+) ", server.stdout.readline())[0])
            lone, direct = lone_and_direct(port, folder, sentences[:LONE_REQUESTS])
            rates, megabytes = [], []
            for _ in range(ROUNDS):
                began = time.perf_counter()
                with ThreadPoolExecutor(CLIENTS) as pool:
                    shares = (sentences[n::CLIENTS] for n in range(CLIENTS))
                    list(pool.map(client, [port] * CLIENTS, shares))
                rates.append(len(sentences) / (time.perf_counter() - began))
                megabytes.append(psutil.Process(server.pid).memory_info().rss // 10**6)
        finally:
            server.terminate()
    alone, together = len(lone) / sum(lone), statistics.median(rates)
    print(
        f"Sentences a second: {alone:.0f} for one client, and {together:.0f} for {CLIENTS}", end=""
    )
    print(f" ({together / alone:.1f} times)")
    served, called = map(statistics.median, (lone, direct))
    print(
        f"A lone sentence: {1000 * served:.1f} ms over HTTP, and {1000 * called:.1f} ms in Python"
    )
    print(f"MB after each {REQUESTS_A_ROUND:,} requests:", *megabytes)


if __name__ == "__main__":
    main(*sys.argv[1:])
