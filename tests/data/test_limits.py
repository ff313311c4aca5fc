"""Small inputs that would take hours or gigabytes are refused, with the limit that they pass."""

import socket
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from vivid_exp import ConfigError

ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "limit"),
    [(ALIASES, "20,000 values"), ("groups: " + "[" * 100_000, "20 levels"), ("#" * 2_000_000, "1,000,000 bytes")],
    ids=["aliases", "depth", "size"],
)
def test_a_task_file(lab, text, limit):
    Path("task.yaml").write_text(text)
    with pytest.raises(ConfigError, match=f"limit of {limit}"):
        lab.task("task.yaml")


@pytest.mark.parametrize(
    "text",
    [
        "{% include 'own.j2' %}",
        "{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}",
        "{% macro two(n) %}{% if n %}{{ two(n - 1) }}{{ two(n - 1) }}{% endif %}{% endmacro %}{{ two(60) }}",
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% for a in range(99999) %}{{ phrase * 9999 }}{% endfor %}",
        "{% set a = phrase %}" + "{% set a = a ~ a %}" * 50,
        "{% set a = [phrase] %}" + "{% set a = a + a %}" * 50,
        *(
            "{{ 'x' * 10 ** 11 }}",
            "{{ 9 ** (9 ** 9) }}",
            "{{ 'x' | center(99999999999) }}",
            "{{ 'x'.zfill(9999999999) }}",
        ),
        "{{ " + "(" * 5000 + "1" + ")" * 5000 + " }}",
        "{% for a in 'x' %}" * 30 + "{% endfor %}" * 30,
    ],
    ids=lambda text: text[:40],
)
def test_a_template(lab, text):
    Path("own.j2").write_text("{{ phrase }}" + text)
    with pytest.raises(ConfigError, match="limit of"):
        lab.run("prompt.template=own.j2")


@pytest.mark.parametrize("status", [200, 500])
def test_a_response_without_end(lab, status):
    def pour(server):
        with suppress(OSError), server.accept()[0] as client:
            client.sendall(b"HTTP/1.1 %d X\r\nConnection: close\r\n\r\n" % status)
            while True:
                client.sendall(b" " * 65536)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=pour, args=[server], daemon=True).start()
        with pytest.raises(ConfigError, match="limit of 16 MB"):
            lab.run(f"model.base_url=http://127.0.0.1:{server.getsockname()[1]}/v1")
