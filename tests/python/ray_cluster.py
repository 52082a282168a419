"""Starts a Ray cluster on loopback, and runs commands against it.

Reads a JSON list of commands, in which ADDRESS stands for the cluster's. Prints their results.
"""

import json
import os
import subprocess
import sys
import tempfile

os.environ |= {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this keeps Ray on loopback on Linux too, and from probing for its address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


def main():
    import ray
    from ray._private.node import Node

    # Even with the dashboard and the statistics off, this server asks the cloud's metadata address
    # where it runs, and reports that the statistics are off. Tasks do not need it.
    assert callable(Node.start_api_server)
    Node.start_api_server = lambda *_, **__: None
    with tempfile.TemporaryDirectory(prefix="ray") as folder:  # Its sockets need a short path.
        cluster = ray.init(
            address="local",
            num_cpus=2,
            num_gpus=0,
            resources={"TPU": 0},
            object_store_memory=100 << 20,
            include_dashboard=False,
            _node_ip_address="127.0.0.1",
            _temp_dir=folder,
        )
        try:
            address = cluster.address_info["gcs_address"]
            assert address.startswith("127.0.0.1:")
            results = []
            for words in json.loads(sys.argv[1]):
                command = [address if word == "ADDRESS" else word for word in words]
                done = subprocess.run(command, capture_output=True, text=True, timeout=200)
                results.append([done.returncode, done.stdout, done.stderr])
            print(json.dumps(results))
        finally:
            ray.shutdown()


if __name__ == "__main__":
    main()
