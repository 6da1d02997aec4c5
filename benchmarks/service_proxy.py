"""Serves a study with scans behind nginx and TLS on loopback, and pulls a table with R.

    python -m benchmarks.service_proxy

It needs nginx, openssl and Rscript on the PATH.
"""

import html
import os
import re
import shutil
import ssl
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx

from flows.pipelines.server import free_port
from flows.study.folder import open_study
from tests.flows.service.lab import PASSWORD, Lab, wait_for

STORED = Path(__file__).parents[1] / "tests/flows/format-1"
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
  access_log off; client_body_temp_path body; proxy_temp_path proxy; client_max_body_size 200m;
  server {{
    listen 127.0.0.1:{port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
    location / {{
      proxy_pass {pages};
      proxy_set_header Host $http_host;
      proxy_set_header X-Forwarded-For $remote_addr;
    }}
  }}
}}
"""


def start_proxy(stack, folder, port, pages):
    """A client that trusts the proxy's certificate and no other."""
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem", "-out", "cert.pem"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    (folder / "nginx.conf").write_text(NGINX.format(port=port, pages=pages))
    nginx = stack.enter_context(subprocess.Popen(["nginx", "-p", folder, "-c", "nginx.conf"]))
    stack.callback(nginx.terminate)
    trust = ssl.create_default_context(cafile=folder / "cert.pem")
    address = f"https://127.0.0.1:{port}"
    client = httpx.Client(base_url=address, verify=trust, follow_redirects=True, timeout=120)

    def answers():
        with suppress(httpx.HTTPError):
            return client.get("/health").is_success

    wait_for(answers, 30)
    return client


def main():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        study, port = open_study(shutil.copytree(STORED, folder / "study")), free_port()
        lab = Lab(study, folder / "home", "--url", f"https://127.0.0.1:{port}")
        lab.start()
        stack.callback(lab.stop)
        whole = lab.deployments()["study whole study"]
        lab.ask(f"/deployments/{whole['id']}/create_flow_run").raise_for_status()
        wait_for(lambda: lab.is_idle() and len(study.result_table("volumes")), 900)
        print("Runs:", ", ".join(run["state_name"] for run in lab.runs()))
        print("Scans:", ", ".join(study.result_table("scans")["status"]))

        client = start_proxy(stack, folder, port, lab.web)
        assert client.get("/studies/study/").status_code == 401
        lab.add_user("statistician")
        origin = {"Origin": f"https://127.0.0.1:{port}"}
        client.post("/login", data={"name": "statistician", "password": PASSWORD}, headers=origin)
        assert [cookie.secure for cookie in client.cookies.jar] == [True]
        page = client.post("/studies/study/downloads", headers=origin).text
        line = html.unescape(re.search(r'id="r-line">(.*?)</pre>', page)[1])
        script = f"{line}; cat(nrow(parameters), unique(parameters$animal))"
        environment = os.environ | {"CURL_CA_BUNDLE": str(folder / "cert.pem")}
        printed = subprocess.check_output(["Rscript", "-e", script], env=environment, text=True)
        expected = study.result_table("parameters")
        assert printed.split() == [str(len(expected)), *expected["animal"].unique()]
        print(f"R read through TLS: {printed}")


if __name__ == "__main__":
    main()
