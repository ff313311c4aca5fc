"""A real Ollama and a real llama.cpp, with the small model's weights or a slightly changed copy."""

import json
import os
import re
import shutil
import subprocess
import urllib.request
from contextlib import suppress

import psutil
from helpers import free_port, wait_for

CHATML = "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"


def copy_of_weights(source, folder, change):
    """Each weight moves at random, by `change` times the spread of its tensor."""
    import torch
    from safetensors.torch import load_file, save_file

    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.safetensors", "onnx", "runs"))
    torch.manual_seed(0)
    weights = load_file(source / "model.safetensors")
    for name, tensor in weights.items():
        if "mlp" in name:
            weights[name] = (tensor.float() + change * tensor.float().std() * torch.randn(tensor.shape)).to(
                tensor.dtype
            )
    save_file(weights, folder / "model.safetensors")
    return folder


class Server:
    ready_path = ""

    def __init__(self, log):
        self.port, self.log, self.process = free_port(), log, None
        self.root = f"http://127.0.0.1:{self.port}"
        self.url = f"{self.root}/v1"

    def launch(self, command, env=None):
        self.stop()
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(command, env=env, stdout=log, stderr=log)
        wait_for(self.is_up)

    def is_up(self):
        with suppress(OSError):
            return urllib.request.urlopen(self.root + self.ready_path).status == 200

    def post(self, path, body):
        request = urllib.request.Request(
            self.root + path, json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        return json.load(urllib.request.urlopen(request))

    def stop(self):
        if self.process:
            family = [*psutil.Process(self.process.pid).children(recursive=True), psutil.Process(self.process.pid)]
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait()
            self.process = None


class Ollama(Server):
    def __init__(self, folder):
        super().__init__(folder / "ollama.log")
        self.folder = folder
        private_home = {"HOME": str(folder), "OLLAMA_MODELS": str(folder / "models")}
        self.env = os.environ | private_home | {"OLLAMA_HOST": f"127.0.0.1:{self.port}", "OLLAMA_NO_CLOUD": "1"}

    def start(self):
        self.launch(["ollama", "serve"], self.env)

    def load(self, weights, context=4096, name="m"):
        """Returns the GGUF file that Ollama has made of the weights."""
        parameters = {"num_ctx": context, "num_thread": 2, "repeat_penalty": 1.5, "stop": "<|im_end|>"}
        lines = [f"FROM {weights}", f'TEMPLATE """{CHATML}"""', *(f"PARAMETER {k} {v}" for k, v in parameters.items())]
        (modelfile := self.folder / "Modelfile").write_text("\n".join(lines))
        subprocess.run(["ollama", "create", name, "-f", modelfile], env=self.env, check=True, capture_output=True)
        return re.search(r"^FROM (.*)", self.post("/api/show", {"model": name})["modelfile"], re.MULTILINE)[1]


class LlamaCpp(Server):
    ready_path = "/health"

    def __init__(self, folder):
        super().__init__(folder / "llama.log")
        self.file, self.context = folder / "served.gguf", 4096

    def start(self):
        command = [
            "llama-server",
            "--model",
            self.file,
            "--alias",
            "m",
            "--host",
            "127.0.0.1",
            "--port",
            str(self.port),
        ]
        self.launch([*command, "--ctx-size", str(self.context), "--threads", "2", "--repeat-penalty", "1.5"])

    def load(self, weights, context=4096):
        """The file keeps its path, as a training loop's does, so that only the probe can show a change."""
        self.stop()
        shutil.copyfile(weights, self.file)
        self.context = context
        self.start()
