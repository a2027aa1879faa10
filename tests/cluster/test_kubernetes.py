"""A pool on Kubernetes' real API server, controllers and scheduler. With no node, no pod runs."""

import json
import shutil
import subprocess
from contextlib import ExitStack

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.cluster.conftest import running
from tests.support.waiting import wait_until
from tests.tasks.night_shop import NightShop

POOL = '[pools.farm]\nengine = "kubernetes"\nimage = "registry.invalid/craze"\n'


def _kubeconfig(path):
    server = {"server": "https://127.0.0.1:16443", "insecure-skip-tls-verify": True}
    contexts = {"ours": {"namespace": "agents"}, "other": {"namespace": "default"}}
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "lab", "cluster": server}],
        "users": [{"name": "lab", "user": {"token": "lab-token"}}],
        "contexts": [
            {"name": name, "context": {"cluster": "lab", "user": "lab", **each}}
            for name, each in contexts.items()
        ],
        "current-context": "ours",
    }
    path.write_text(json.dumps(document))
    return path


@pytest.fixture
def kubectl(world, tmp_path):
    key, tokens, config = tmp_path / "key", tmp_path / "tokens", _kubeconfig(tmp_path / "config")
    form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    private = rsa.generate_private_key(65537, 2048)
    key.write_bytes(private.private_bytes(*form, serialization.NoEncryption()))
    tokens.write_text("lab-token,lab,1,system:masters\n")
    (world.bin / "kubectl").symlink_to(shutil.which("kubectl"))
    world.env["KUBECONFIG"] = str(config)
    api_server = (
        "--etcd-servers=http://127.0.0.1:2379",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--secure-port=16443",
        f"--cert-dir={tmp_path}",
        f"--token-auth-file={tokens}",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        "--service-account-issuer=https://lab.invalid",
    )
    client = f"--kubeconfig={config}", "--leader-elect=false", "--secure-port=0"
    controllers = "--controllers=job,serviceaccount,resourcequota,garbagecollector"

    def run(*words):
        return subprocess.run(
            ["kubectl", f"--kubeconfig={config}", *words], capture_output=True, text=True
        ).stdout

    with ExitStack() as stack:

        def start(program, *flags):
            stack.enter_context(running(program, *flags, log=tmp_path / f"{program}.log"))

        start("etcd", f"--data-dir={tmp_path}/etcd")
        start("kube-apiserver", *api_server)
        wait_until(lambda: run("get", "--raw=/readyz") == "ok", "the API server", within=240)
        start("kube-controller-manager", *client, controllers)
        start("kube-scheduler", *client)
        run("create", "namespace", "agents")
        run("label", "namespace", "agents", "pod-security.kubernetes.io/enforce=baseline")
        yield run


def test_a_job_is_accepted_shows_why_it_waits_and_goes_with_its_session(world, kubectl):
    shop = NightShop(world, POOL)

    def until_listed(reason):
        wait_until(lambda: reason in shop.craze("ps"), lambda: shop.craze("ps"), within=240)

    kubectl("create", "quota", "room", "--hard=pods=1")
    first = shop.new("--pool=farm", "hello")
    until_listed("Unschedulable: no nodes available")
    second = shop.new("--pool=farm", "hello")
    until_listed("exceeded quota: room")
    assert "pools: 1 pool, 2 jobs" in world.run("craze", "doctor").stdout

    kubectl("config", "use-context", "other")  # A job stays in the cluster that it was sent to.
    shop.craze("stop", second)
    wait_until(lambda: second[-8:] not in kubectl("get", "jobs", "-nagents"), "its job to go")
    kubectl("delete", "jobs", "--all", "-nagents")
    ended = world.run("craze", "wait", first)
    assert "its job ended before the session began" in ended.stdout + ended.stderr
