"""A control plane with the Dask operator, and a stand-in for the kubelet that runs pods as processes."""

import base64
import json
import re
import secrets
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

from tests.lake.servers import Process, free_port, program, wait_until

CONTROLLERS = "cronjob,job,garbagecollector,deployment,replicaset,ttl-after-finished,serviceaccount"


class Kubernetes:
    def __init__(self, folder):
        self.folder, self.port, self.token = folder, free_port(), secrets.token_hex(16)
        self.config = folder / "kubeconfig"

    def kubectl(self, *arguments, text=None, check=True):
        command = [program("kubectl"), f"--kubeconfig={self.config}", f"--cache-dir={self.folder}/cache"]
        done = subprocess.run([*command, *map(str, arguments)], input=text, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout if check else done

    def get(self, kinds):
        return json.loads(self.kubectl("get", kinds, "--output=json"))["items"]

    def write_config(self, path, token):
        server = {
            "server": f"https://127.0.0.1:{self.port}",
            "certificate-authority": f"{self.folder}/api/apiserver.crt",
        }
        entries = {
            "cluster": server,
            "user": {"token": token},
            "context": {"cluster": "test", "user": "test", "namespace": "treepairs"},
        }
        named = {f"{kind}s": [{"name": "test", kind: entry}] for kind, entry in entries.items()}
        path.write_text(
            json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": "test", **named})
        )


@contextmanager
def control_plane(folder):
    from cryptography.hazmat.primitives import serialization as keys
    from cryptography.hazmat.primitives.asymmetric import rsa

    cluster, (client, peer) = Kubernetes(folder), (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    cluster.write_config(cluster.config, cluster.token)
    (folder / "tokens").write_text(f"{cluster.token},admin,admin,system:masters\n")
    key = rsa.generate_private_key(65537, 2048)
    (folder / "key").write_bytes(
        key.private_bytes(keys.Encoding.PEM, keys.PrivateFormat.PKCS8, keys.NoEncryption())
    )
    etcd = f"""--listen-client-urls={client} --advertise-client-urls={client} --listen-peer-urls={peer}
        --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"""
    api = f"""--etcd-servers={client} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --cert-dir=.
        --secure-port={cluster.port} --endpoint-reconciler-type=none --token-auth-file=../tokens
        --authorization-mode=RBAC --service-cluster-ip-range=10.96.0.0/24 --service-account-key-file=../key
        --service-account-signing-key-file=../key --service-account-issuer=https://127.0.0.1"""
    manager = (
        f"--kubeconfig={cluster.config}",
        "--secure-port=0",
        "--leader-elect=false",
        f"--controllers={CONTROLLERS}",
    )
    operator = (
        "-m",
        "kopf",
        "run",
        "-m",
        "dask_kubernetes.operator.controller",
        "--standalone",
        "--all-namespaces",
    )
    charts = Path(find_spec("dask_kubernetes").origin).parent / "operator/deployment/helm"
    with ExitStack() as running:
        running.enter_context(Process(folder / "etcd", "etcd", *etcd.split()))
        running.enter_context(Process(folder / "api", "kube-apiserver", *api.split()))
        wait_until(lambda: not cluster.kubectl("get", "--raw=/readyz", check=False).returncode)
        cluster.kubectl("apply", "--server-side", "-f", charts / "dask-kubernetes-operator/crds")
        cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
        running.enter_context(Process(folder / "manager", "kube-controller-manager", *manager))
        running.enter_context(
            Process(folder / "operator", sys.executable, *operator, env={"KUBECONFIG": str(cluster.config)})
        )
        yield cluster


class Kubelet:
    """Gives each pod its own command, environment, job files and token. It changes only the addresses."""

    def __init__(self, cluster, folder):
        self.cluster, self.folder, self.port = cluster, folder, free_port()
        self.processes, self.ended, self.stopping = {}, set(), threading.Event()

    def __enter__(self):
        self.thread = threading.Thread(target=self._follow)
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.thread.join()
        for process in self.processes.values():
            process.kill()

    @property
    def running(self):
        return [name for name, process in list(self.processes.items()) if process.running.poll() is None]

    def _follow(self):
        while not self.stopping.wait(0.3):
            pods = {pod["metadata"]["name"]: pod for pod in self.cluster.get("pods")}
            for name in pods.keys() - self.processes.keys():
                self.processes[name] = self._start(name, pods[name])
            for name in self.processes.keys() - self.ended:
                if name not in pods:
                    self.processes[name].kill()
                    self.ended.add(name)
                elif (code := self.processes[name].running.poll()) is not None:
                    self._report(name, pods[name], 128 - code if code < 0 else code)

    def _start(self, name, pod):
        (container,), folder = pod["spec"]["containers"], self.folder / name
        folder.mkdir(parents=True)
        env = self._environment(pod, container) | {"DASK_SCHEDULER_ADDRESS": f"tcp://127.0.0.1:{self.port}"}
        if (
            account := pod["spec"].get("automountServiceAccountToken", True)
            and pod["spec"]["serviceAccountName"]
        ):
            self.cluster.write_config(
                folder / "kubeconfig", self.cluster.kubectl("create", "token", account).strip()
            )
        mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
        for volume in pod["spec"]["volumes"]:
            if "configMap" in volume and mounts[volume["name"]] == container["workingDir"]:
                for file, text in self._data("configmap", volume["configMap"]["name"]).items():
                    (folder / file).write_text(text)
        command = [
            re.sub(r"\$\((\w+)\)", lambda m: env[m[1]], each)
            for each in container["command"] + container["args"]
        ]
        if command[0] == "dask":
            command += ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"]
            command += [f"--port={self.port}"] * (command[1] == "scheduler")
        return Process(folder, *command, env=env | {"KUBECONFIG": str(folder / "kubeconfig")})

    def _environment(self, pod, container):
        env = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "only-from-the-secret")
        for source in container.get("envFrom", ()):
            secret = self._data("secret", source["secretRef"]["name"])
            env |= {name: base64.b64decode(value).decode() for name, value in secret.items()}
        for each in container.get("env", ()):
            field = each.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath")
            env[each["name"]] = pod["metadata"][field.removeprefix("metadata.")] if field else each["value"]
        return env

    def _data(self, kind, name):
        return json.loads(self.cluster.kubectl("get", kind, name, "--output=json"))["data"]

    def _report(self, name, pod, code):
        (container,) = pod["spec"]["containers"]
        state = {"name": container["name"], "state": {"terminated": {"exitCode": code}}}
        status = {"phase": "Failed" if code else "Succeeded", "containerStatuses": [state]}
        self.cluster.kubectl(
            "patch", "pod", name, "--subresource=status", "-p", json.dumps({"status": status}), check=False
        )
        self.ended.add(name)
