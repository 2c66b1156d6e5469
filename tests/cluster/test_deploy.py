import copy
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest

from deploy import check_manifest
from eloledger.cli.serve import serve

ROOT = Path(__file__).parents[2]
MANIFESTS = check_manifest.resources()


def only(required, **properties):
    return {"type": "object", "required": required, "properties": properties}


TEXT, COUNT, POD = {"type": "string"}, {"type": "integer"}, {"type": "object"}
GROUP = {"rayStartParams": {"type": "object", "additionalProperties": TEXT}, "template": POD}
WORKERS = ["groupName", "minReplicas", "maxReplicas", "template"]
RAY_CLUSTER_SPEC = only(
    ["headGroupSpec"],
    headGroupSpec=only(["template"], **GROUP),
    workerGroupSpecs={
        "type": "array",
        "items": only(WORKERS, groupName=TEXT, replicas=COUNT, minReplicas=COUNT, maxReplicas=COUNT, **GROUP),
    },
)
"""The fields of KubeRay's ray.io/v1 that the manifest may use. Its templates are Kubernetes' own."""
SCHEMA = only(["spec"], apiVersion=TEXT, kind=TEXT, metadata={"type": "object"}, spec=RAY_CLUSTER_SPEC)
STAND_IN_CRD = {
    "spec": {
        "group": "ray.io",
        "names": {"kind": "RayCluster"},
        "versions": [{"name": "v1", "served": True, "schema": {"openAPIV3Schema": SCHEMA}}],
    }
}


def test_the_manifest_fits_its_schemas():
    others = dict(MANIFESTS)
    cluster = others.pop("RayCluster")
    assert check_manifest.faults(cluster, STAND_IN_CRD) == []
    groups = cluster["spec"]["headGroupSpec"], *cluster["spec"]["workerGroupSpecs"]
    pods = [{"apiVersion": "v1", "kind": "Pod", **group["template"]} for group in groups]
    for resource in (*others.values(), *pods):
        kubernetes_validate.validate(resource, "1.33", strict=True)


def test_the_check_finds_what_kubernetes_would_refuse():
    cluster = copy.deepcopy(MANIFESTS["RayCluster"])
    cluster["spec"]["workerGroupSpecs"][0] |= {"replica": 2, "rayStartParams": {"num-cpus": 2}}
    del cluster["spec"]["headGroupSpec"]["template"]
    found = " ".join(check_manifest.faults(cluster, STAND_IN_CRD))
    assert all(fault in found for fault in ("'replica' was unexpected", "2 is not of type", "'template' is a required"))
    assert "does not serve" in check_manifest.faults(cluster | {"apiVersion": "ray.io/v9"}, STAND_IN_CRD)[0]


def test_the_manifest_runs_a_command_that_exists():
    [script] = MANIFESTS["RayCluster"]["spec"]["workerGroupSpecs"][0]["template"]["spec"]["containers"][0]["args"]
    subprocess.run(["bash", "-n", "-c", script], check=True)
    arguments = shlex.split(re.search(r"eloledger serve (.*)", script)[1])
    assert serve.make_context("serve", arguments).params["address"] == "$RAY_ADDRESS"


def test_three_nodes_lose_nothing():
    if missing := [tool for tool in ("weed", "ip", "unshare", "nsenter") if not shutil.which(tool)]:
        pytest.skip(f"the drill needs {', '.join(missing)} on the PATH")
    if os.geteuid() or subprocess.run(["unshare", "--net", "--pid", "--mount-proc", "--fork", "true"]).returncode:
        pytest.skip("the drill needs root, with the right to make namespaces")
    command = [sys.executable, "-m", "deploy.drill", "--small"]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900)
    assert (ran.returncode, ran.stdout.endswith("Passed.\n")) == (0, True), ran.stdout + ran.stderr
