"""Checks the RayCluster in kuberay.yaml against KubeRay's CRD, and refuses any field that the CRD does not have.

    python -m deploy.check_manifest ray.io_rayclusters.yaml

The CRD is in KubeRay's source, under ray-operator/config/crd/bases, and `kubectl get crd rayclusters.ray.io -o yaml`
prints a cluster's own. Rules that it states in CEL are not checked.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import jsonschema
import yaml

MANIFEST = Path(__file__).with_name("kuberay.yaml")


def resources() -> dict[str, Any]:
    return {resource["kind"]: resource for resource in yaml.safe_load_all(MANIFEST.read_bytes())}


def faults(resource: dict[str, Any], crd: dict[str, Any]) -> list[str]:
    served = {f"{crd['spec']['group']}/{it['name']}": it for it in crd["spec"]["versions"] if it["served"]}
    if crd["spec"]["names"]["kind"] != resource["kind"] or resource["apiVersion"] not in served:
        return [f"The CRD does not serve {resource['kind']} as {resource['apiVersion']}."]
    validator = jsonschema.Draft4Validator(_strict(served[resource["apiVersion"]]["schema"]["openAPIV3Schema"]))
    return [f"{error.json_path}: {error.message}" for error in validator.iter_errors(resource)]


def _strict(schema: dict[str, Any]) -> dict[str, Any]:
    """As Kubernetes reads a schema: an unknown field is a fault, and a missing one that has a default is not."""
    inner = {key: _strict(schema[key]) for key in ("items", "additionalProperties") if type(schema.get(key)) is dict}
    if fields := schema.get("properties"):
        inner["properties"] = {name: _strict(field) for name, field in fields.items()}
        inner["required"] = [name for name in schema.get("required", ()) if "default" not in fields[name]]
        inner["additionalProperties"] = schema.get("x-kubernetes-preserve-unknown-fields", False)
    return schema | inner


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("crd", type=Path)
    path = parser.parse_args().crd
    try:
        [crd] = filter(None, yaml.safe_load_all(path.read_bytes()))
        found = faults(resources()["RayCluster"], crd)
    except (OSError, yaml.YAMLError, ValueError, KeyError, TypeError) as error:
        parser.error(f"cannot read {path} as one CRD: {error!r}")
    print("\n".join(found) or "The RayCluster fits the CRD.")
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
