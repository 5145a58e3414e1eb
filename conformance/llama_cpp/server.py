"""llama-server, started as the manual says, must complete prompts as it does on ggml's CPU."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from .host import Host

ADDRESS = "127.0.0.1"
PROMPTS = [
    "The capital of France is",
    "Here is a Python function that sorts a list of numbers, and then prints the largest:\n",
]
TOKENS = 32
PATIENCE = 600  # Seconds.


@dataclass
class Server:
    port: int
    log: Path

    def ask(self, method: str, path: str, body: object = None) -> str:
        with closing(HTTPConnection(ADDRESS, self.port, timeout=PATIENCE)) as connection:
            connection.request(method, path, None if body is None else json.dumps(body))
            response = connection.getresponse()
            text = response.read().decode()
        if response.status != 200:
            sys.exit(f"llama-server answered {response.status} to {path}: {text}")
        return text

    def complete(self, prompts: list[str]) -> list[list[int]]:
        """Greedily. The prompts of one request each get a slot."""
        options = {"n_predict": TOKENS, "ignore_eos": True, "cache_prompt": False}
        body = {"prompt": prompts, "temperature": 0, "return_tokens": True} | options
        answer = json.loads(self.ask("POST", "/completion", body))
        results = answer if isinstance(answer, list) else [answer]
        return [each["tokens"] for each in sorted(results, key=lambda each: each["index"])]

    def has_shared_a_batch(self) -> bool:
        metrics = self.ask("GET", "/metrics")
        (slots,) = re.findall(r"(?m)^llamacpp:n_busy_slots_per_decode (\S+)", metrics)
        return float(slots) > 1


@contextmanager
def serving(host: Host, options: list[str], environment: dict[str, str]) -> Iterator[Server]:
    """It takes a free port, and logs which once the model is loaded."""
    command = [str(host.built / "bin/llama-server"), "-m", str(host.model("f16")), *options]
    command += ["--host", ADDRESS, "--port", "0", "--parallel", "2", "--ctx-size", "1024"]
    command += ["--threads", "2", "--metrics", "--offline", "--log-verbosity", "4"]
    with tempfile.NamedTemporaryFile() as file:
        log, deadline = Path(file.name), time.monotonic() + PATIENCE
        process = subprocess.Popen(command, env=os.environ | environment, stdout=file, stderr=file)
        try:
            pattern = f"listening on http://{re.escape(ADDRESS)}:(\\d+)\n"
            while not (found := re.search(pattern, text := log.read_text(errors="replace"))):
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{text[-2000:]}\nllama-server did not start")
                time.sleep(0.1)
            yield Server(int(found[1]), log)
        finally:
            process.kill()
            process.wait()


def check_server(host: Host) -> bool:
    with serving(host, ["--device", "none"], {}) as server:
        theirs = [server.complete([prompt])[0] for prompt in PROMPTS]
    with serving(host, ["--device", "Pippin", "-ngl", "999"], host.environment) as server:
        singly = [server.complete([prompt])[0] for prompt in PROMPTS]
        together = server.complete(PROMPTS)
        log = server.log.read_text(errors="replace")
        verdicts = {
            "holds its weights and its KV cache on Pippin": all(
                re.search(f"Pippin {part} buffer size", log) for part in ("model", "KV")
            ),
            f"gives {TOKENS} tokens for each prompt": {len(each) for each in singly} == {TOKENS},
            "completes each prompt as ggml's CPU does": singly == theirs,
            "does so in two slots at once": together == theirs and server.has_shared_a_batch(),
        }
    for claim, holds in verdicts.items():
        print(f"llama-server {claim}: {'yes' if holds else 'no'}", flush=True)
    return all(verdicts.values())
